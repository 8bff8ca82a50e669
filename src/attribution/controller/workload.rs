//! The little that is kept of each workload in the cluster.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    attribution::controller::selector,
    cluster::{Key, Object},
    inventory::reader::{items, text},
    plan::Labels,
    report::ObjectRef,
};

pub struct Workload {
    pub object: ObjectRef,
    pub account: Key,
    /// The names that its program may go by. A client's default field manager is its program's name.
    pub programs: BTreeSet<String>,
    /// Those of them that a container has as its command.
    pub commands: BTreeSet<String>,
    pub is_scaled_to_zero: bool,
    pub pods: Labels,
}

impl Workload {
    /// Takes a pod, or anything that has a template for pods.
    pub fn of(object: &Object) -> Self {
        let spec = &object.value["spec"];
        let pod = spec.pointer("/template/spec").or(spec.pointer("/jobTemplate/spec/template/spec")).unwrap_or(spec);
        let containers = items(&pod["containers"]).iter().chain(items(&pod["initContainers"]));
        let commands = containers.clone().map(programs_of).map(|[_, _, command]| command);
        let programs = containers.flat_map(programs_of).chain([object.name()]);
        Self {
            object: object.reference(),
            account: Key::new(object.namespace(), pod["serviceAccountName"].as_str().unwrap_or("default")),
            programs: names(programs),
            commands: names(commands),
            is_scaled_to_zero: spec["replicas"] == 0,
            pods: selector::labels(&spec["selector"]),
        }
    }
}

fn names<'a>(all: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
    all.filter(|name| !name.is_empty()).map(str::to_lowercase).collect()
}

fn programs_of(container: &Value) -> [&str; 3] {
    let [image, command] = [&container["image"], &container["command"][0]].map(|path| text(path).rsplit('/').next());
    let image = image.and_then(|image| image.split([':', '@']).next());
    [text(&container["name"]), image.unwrap_or_default(), command.unwrap_or_default()]
}
