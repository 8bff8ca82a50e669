//! Helm under another field manager, as in a program that embeds it. The Helm command always says
//! `helm`, whatever its file is called, so a proxy changes that word in each request.

use std::{
    fs,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    os::unix::net::UnixStream,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
};

use serde_json::json;

use super::{Outcome, Workspace, eventually, kubeconfig};

pub struct Alias<'a> {
    workspace: &'a Workspace,
    config: PathBuf,
    /// `kubectl proxy`, which has the credentials.
    upstream: Child,
}

impl Workspace {
    pub fn helm_as(&self, manager: &'static str) -> Alias<'_> {
        let (socket, config) = (self.dir.path().join(format!("{manager}.sock")), self.dir.path().join(manager));
        let mut command = Command::new("kubectl");
        command.arg("--kubeconfig").arg(kubeconfig()).args(["proxy", "--unix-socket"]).arg(&socket);
        let upstream = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let alias = Alias { workspace: self, config, upstream };
        eventually("kubectl proxy", || UnixStream::connect(&socket).is_ok());

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cluster = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
        let content = json!({"clusters": [{"name": "lab", "cluster": cluster}], "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab"}}]});
        fs::write(&alias.config, content.to_string()).unwrap();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = UnixStream::connect(&socket) else { return };
                thread::spawn(move || relay(&client, &server, manager));
            }
        });
        alias
    }
}

/// A client sends a request's first line in one write, and only after the last answer.
fn relay(mut client: &TcpStream, mut server: &UnixStream, manager: &str) {
    const WORD: &[u8] = b"fieldManager=helm";
    thread::scope(|scope| {
        scope.spawn(move || (io::copy(&mut server, &mut client), client.shutdown(Shutdown::Both)));
        let mut buffer = [0; 16384];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let mut bytes = buffer[..length].to_vec();
            if let Some(at) = bytes.windows(WORD.len()).position(|it| it == WORD) {
                bytes.splice(at..at + WORD.len(), format!("fieldManager={manager}").into_bytes());
            }
            if server.write_all(&bytes).is_err() {
                break;
            }
        }
        let _ = server.shutdown(Shutdown::Both);
    });
}

impl Alias<'_> {
    pub fn run(&self, arguments: &str) -> Outcome {
        self.workspace.helm(&format!("--kubeconfig {} {arguments}", self.config.display()))
    }
}

impl Drop for Alias<'_> {
    fn drop(&mut self) {
        let _ = self.upstream.kill().and_then(|()| self.upstream.wait());
    }
}
