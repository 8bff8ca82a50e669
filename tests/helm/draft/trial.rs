//! A chart with the habits of public operators. It has no pods, so that a test can act for its operator.

use std::fs;

use serde_json::Value;

use crate::harness::{Chart, Helm, Outcome, Sandbox, bookend, eventually, shell};

pub const CRDS: &str = include_str!("chart/crds/crds.yaml");
pub const FILES: [(&str, &str); 5] = [
    ("Chart.yaml", include_str!("chart/Chart.yaml")),
    ("values.yaml", include_str!("chart/values.yaml")),
    ("values.schema.json", include_str!("chart/values.schema.json")),
    ("templates/_helpers.tpl", include_str!("chart/templates/_helpers.tpl")),
    ("templates/operator.yaml", include_str!("chart/templates/operator.yaml")),
];

pub struct Trial {
    pub lab: Sandbox,
    pub chart: Chart,
    pub users: String,
    pub release: &'static str,
}

impl Trial {
    /// Writes the chart, with its CRDs in the file `crds`.
    pub fn new(helm: Helm, crds: &str) -> Self {
        let lab = Sandbox::new(helm);
        let trial =
            Self { chart: Chart(lab.dir.path().join("habits")), users: lab.namespace("users"), release: "blue", lab };
        FILES.into_iter().chain([(crds, CRDS)]).for_each(|(file, text)| trial.chart.write(file, &trial.fill(text)));
        trial
    }

    /// The chart's name is the test's own, so that no other test's objects are named after it.
    pub fn fill(&self, text: &str) -> String {
        self.lab.localize(text).replace("BRAND", &self.lab.id[2..]).replace("USERS", &self.users)
    }

    pub fn path(&self, name: &str) -> String {
        self.lab.dir.path().join(name).display().to_string()
    }

    pub fn snapshot(&self, name: &str) {
        fs::write(self.path(name), bookend("snapshot", "").output()).unwrap();
    }

    pub fn helm(&self, arguments: &str) -> Outcome {
        self.lab.helm(&self.fill(arguments).replace("CHART", &self.chart.to_string()))
    }

    /// Applies one object for each line, which is `API KIND NAMESPACE/NAME METADATA | FIELDS`.
    pub fn write_as(&self, manager: &str, lines: &str) {
        let document = |line: &str| {
            let [api, kind, address, rest] = line.trim().splitn(4, ' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let ((namespace, name), (metadata, fields)) =
                (address.split_once('/').unwrap(), rest.split_once('|').unwrap());
            let metadata = format!("{{name: {name}, namespace: '{namespace}', {metadata}}}");
            format!("---\n{{apiVersion: {api}, kind: {kind}, metadata: {metadata}, {fields}}}\n")
        };
        let manifest = self.fill(&lines.lines().map(document).collect::<String>()).replace(", namespace: ''", "");
        fs::write(self.path("manifest"), manifest).unwrap();
        let apply = format!(
            "kubectl apply --server-side --validate=false --field-manager {manager} --cache-dir {} --filename {}",
            self.path("cache"),
            self.path("manifest")
        );
        // The kinds of a chart that was just installed may not be served yet.
        eventually("the objects' kinds", || {
            let outcome = shell(&apply);
            !outcome.stderr.contains("no matches for kind") && !outcome.ok().is_empty()
        });
    }

    pub fn draft(&self, flags: &str) -> Outcome {
        let (chart, before) = (&self.chart, self.path("before"));
        let write = format!("--write {chart} --image localhost/bookend:test {flags}");
        bookend(&format!("draft --release {} --namespace {} --since {before} {write}", self.release, self.lab.id), "")
    }

    /// No operator runs here to finalize the chart's widget, and no test is about how long that is waited for.
    pub fn force_at_once(&self) {
        let values = self.read("values.yaml");
        assert!(values.contains("after: 1m"), "{values}");
        self.chart.write("values.yaml", &values.replace("after: 1m", "after: 0s"));
    }

    pub fn edit_operator(&self, old: &str, new: &str) {
        let text = self.read("templates/operator.yaml");
        assert!(text.contains(old), "{old}");
        self.chart.write("templates/operator.yaml", &text.replace(old, &self.fill(new)));
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.chart.0.join(file)).unwrap()
    }

    /// What `verify` fails for, as `VERDICT NAME [KEY]`. Other tests' objects are left out.
    pub fn failures(&self) -> Vec<String> {
        let since = format!("--since {} --since {}", self.path("before"), self.path("in-use"));
        let output = bookend(&format!("verify {since} --timeout 0s --output json"), "").stdout;
        assert!(output.contains(r#"{"event":"summary""#) && output.contains(" leaked, "), "{output}");
        let events = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let own = events.filter(|it| it["event"] == "difference" && it["verdict"] != "kept");
        let own = own.filter(|it| format!("{}{}", it["object"], it["key"]).contains(&self.lab.id[2..]));
        let words = |it: Value| {
            let words = [&it["verdict"], &it["object"]["name"], &it["key"]].into_iter().filter_map(Value::as_str);
            words
                .collect::<Vec<_>>()
                .join(" ")
                .replace(&self.lab.group, "example.com")
                .replace(&self.lab.id[2..], "BRAND")
        };
        let mut failures: Vec<_> = own.map(words).collect();
        failures.sort();
        failures
    }

    /// What the operator of one release makes for itself. `name` is the chart's `fullname`.
    pub fn start_operator(&self, namespace: &str, name: &str) {
        let service = format!("{{service: {{namespace: {namespace}, name: {name}-webhook}}}}");
        // It does not answer, and stands in the way of deleting the chart's own widget.
        let rules = format!(
            "objectSelector: {{matchLabels: {{example.com/checked-by: {name}}}}}, \
             rules: [{{apiGroups: [net.example.com], apiVersions: [v1], resources: [widgets], operations: [DELETE]}}]"
        );
        let webhook = format!(
            "{{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service}, {rules}}}"
        );
        self.write_as(
            "manager",
            &format!(
                "net.example.com/v1 Widget {namespace}/default finalizers: [net.example.com/cleanup] |
                 coordination.k8s.io/v1 Lease {namespace}/1a2b3c | spec: {{holderIdentity: {name}-5d9f7c-abcde_1}}
                 admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration /{name}-checks | webhooks: [{webhook}]
                 rbac.authorization.k8s.io/v1 ClusterRole /{name}-private | rules: [{{nonResourceURLs: [/a], verbs: [get]}}]"
            ),
        );
    }

    /// The names of the objects for which the guards of `plan` refuse.
    pub fn guarded(&self, plan: &str) -> Vec<String> {
        let teardown = format!("teardown --plan - --namespace {} --dry-run --output json", self.lab.id);
        let outcome = bookend(&teardown, plan);
        let events = outcome.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let problems = events.filter(|it| it["event"] == "problem");
        let mut names: Vec<_> = problems.map(|it| it["object"]["name"].as_str().unwrap_or("?").to_owned()).collect();
        assert_eq!(outcome.code, Some(if names.is_empty() { 0 } else { 3 }), "{}\n{plan}", outcome.stdout);
        names.sort();
        names.dedup();
        names
    }

    pub fn printed_draft(&self) -> String {
        bookend(&format!("draft --release blue --namespace {} --since {}", self.lab.id, self.path("before")), "")
            .output()
    }
}
