//! Runs the binary, and reads what it says.

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::Instant,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{PATIENCE, Proxy, items, lab_dir, sandbox::Space};

/// A command that has yet to start. It prints JSON unless its arguments say otherwise.
pub struct Bookend {
    pub command: Command,
    files: TempDir,
}

impl Space {
    /// `plan` is named `test` and placed in the sandbox. An empty one gives no plan at all.
    pub fn bookend(&self, arguments: &str, plan: &str) -> Bookend {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bookend"));
        command.env_clear().env("KUBECONFIG", lab_dir().join("kubeconfig")).env("BOOKEND_OUTPUT", "json");
        command.args(shlex::split(&self.fill(arguments)).unwrap());
        if !plan.is_empty() {
            let name = if plan.starts_with("name:") { "" } else { "name: test\n" };
            command.env("BOOKEND_PLAN", self.fill(&format!("{name}namespace: $NS\n{plan}")));
        }
        Bookend { command, files: TempDir::new().unwrap() }
    }

    #[must_use = "check it with `exits`"]
    pub fn run(&self, arguments: &str, plan: &str) -> Run {
        self.bookend(arguments, plan).run()
    }

    /// Runs a command that has to run out of time, having said `text`. A busy machine may not get that far
    /// in `seconds`, so each further try has twice as long.
    #[track_caller]
    pub fn times_out(&self, arguments: &str, mut seconds: u64, plan: &str, text: &str) -> Run {
        loop {
            let run = self.run(&format!("{arguments} --timeout {seconds}s"), plan);
            seconds *= 2;
            if run.exits(1).output.contains(text) || seconds > PATIENCE.as_secs() / 2 {
                run.says(text);
                return run;
            }
        }
    }
}

impl Bookend {
    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// `cluster` and `user` are those entries of a kubeconfig.
    pub fn kubeconfig(self, cluster: Value, user: Value) -> Self {
        let kubeconfig = json!({
            "clusters": [{"name": "c", "cluster": cluster}], "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "c", "user": "u"}}], "current-context": "test",
        });
        let path = self.files.path().join("kubeconfig");
        std::fs::write(&path, kubeconfig.to_string()).unwrap();
        self.env("KUBECONFIG", path)
    }

    pub fn through(self, proxy: &Proxy) -> Self {
        self.kubeconfig(json!({"server": proxy.url()}), json!({}))
    }

    pub fn with_user(self, user: Value) -> Self {
        self.kubeconfig(
            json!({"server": "https://127.0.0.1:443", "certificate-authority": lab_dir().join("pki/ca.crt")}),
            user,
        )
    }

    pub fn with_token(self, token: &str) -> Self {
        self.with_user(json!({"token": token}))
    }

    pub fn spawn(mut self) -> Process {
        let mut child =
            self.command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let output = Arc::<Mutex<String>>::default();
        let streams: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        let readers = streams.map(|stream| {
            let output = output.clone();
            thread::spawn(move || {
                BufReader::new(stream).lines().for_each(|line| *output.lock().unwrap() += &(line.unwrap() + "\n"))
            })
        });
        Process { child, output, readers: readers.into(), _files: self.files }
    }

    #[must_use = "check it with `exits`"]
    pub fn run(self) -> Run {
        self.spawn().finish()
    }
}

/// It is killed when it is dropped, and its output is shown if the test is failing.
pub struct Process {
    child: Child,
    output: Arc<Mutex<String>>,
    readers: Vec<JoinHandle<()>>,
    _files: TempDir,
}

impl Process {
    pub fn output(&self) -> String {
        self.output.lock().unwrap().clone()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> &Self {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let ended = self.readers.iter().all(JoinHandle::is_finished);
            if self.output().contains(text) {
                return self;
            }
            assert!(!ended && Instant::now() < deadline, "it never said {text:?}");
            thread::sleep(std::time::Duration::from_millis(20));
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[must_use = "check it with `exits`"]
    pub fn terminate(self) -> Run {
        self.signal(Signal::TERM);
        self.finish()
    }

    #[track_caller]
    #[must_use = "check it with `exits`"]
    pub fn finish(mut self) -> Run {
        super::eventually(|| !self.is_running());
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        Run { code: self.child.wait().unwrap().code(), output: self.output() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("bookend said:\n{}", self.output());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Run {
    pub code: Option<i32>,
    /// Standard output and standard error.
    pub output: String,
}

impl Run {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "bookend said:\n{}", self.output);
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.output.contains(text), "it did not say {text:?}:\n{}", self.output);
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        assert!(!self.output.contains(text), "it said {text:?}:\n{}", self.output);
        self
    }

    /// The JSON events of one type.
    pub fn events(&self, event: &str) -> Vec<Value> {
        let events = self.output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.filter(|found| found["event"] == event).collect()
    }

    /// The names of the objects that had `action` done to them, sorted.
    pub fn did(&self, action: &str) -> Vec<String> {
        let events = self.events("object").into_iter().filter(|event| event["action"] == action);
        let mut names: Vec<_> = events.map(|event| event["object"]["name"].as_str().unwrap().to_owned()).collect();
        names.sort();
        names
    }

    pub fn summary(&self) -> Value {
        self.events("summary").pop().unwrap_or_else(|| panic!("no summary:\n{}", self.output))
    }

    /// The commands that it says to run next.
    pub fn next(&self) -> Vec<String> {
        items(&self.summary()["next"]).iter().map(|step| step["command"].as_str().unwrap().to_owned()).collect()
    }
}
