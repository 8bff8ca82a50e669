//! Plans that are well formed and still wrong.

use crate::check;

const WIDGET: &str = "object: {apiVersion: a.io/v1, kind: Widget, metadata: {name: a}}";

#[test]
fn a_stage_has_one_verb_and_only_what_goes_with_it() {
    for (stage, said) in [
        ("name: a", "exactly one of"),
        ("name: a, wait: [{resource: pods}], delete: [{resource: pods, all: true}]", "exactly one of"),
        ("name: guards, wait: [{resource: pods}]", "pick another name"),
        ("name: 'a,b', wait: [{resource: pods}]", "so that it can be skipped"),
        ("name: a, release: [{resource: pods}]", "needs `finalizers`"),
        ("name: a, release: [{resource: pods}], finalizers: ['*']", "is too wide"),
        ("name: a, release: [{resource: pods}], finalizers: ['*.io/*']", "is too wide"),
        (
            "name: a, strip: [{resource: nodes, all: true}], keys: ['node.kubernetes.io/*']",
            "what Kubernetes itself sets",
        ),
        ("name: a, strip: [{resource: nodes, all: true}]", "needs `keys`"),
        ("name: a, release: [{resource: '*.apps'}], finalizers: [a.io/b]", "never a built-in one"),
        ("name: a, migrate: [{resource: things.a.io, names: [a]}]", "give only its `resource`"),
        ("name: a, migrate: [{resource: '*.a.io'}]", "has to name one kind"),
        ("name: a, wait: [{resource: pods}], until: {rolledOut: true}", "is for Deployments"),
        ("name: a, wait: [{resource: pods}], until: {}", "needs `condition`"),
        ("name: a, delete: [{resource: namespaces, names: [a]}], orphan: true", "contents go regardless"),
        ("name: a, delete: [{resource: pods, name: a, all: true}]", "did you mean `names`"),
        ("name: a, delete: [{resource: pods, where: {metadata.name: {like: '*'}}}]", "more than wildcards"),
        ("name: a, delete: [{resource: pods, all: true}], finalizers: [a.io/b]", "only for a release stage"),
        ("name: a, stop: [{resource: jobs.batch, all: true}]", "for others use `patch`"),
        ("name: a, patch: [{resource: pods, all: true}], with: {metadata: {finalizers: null}}", "removed by name"),
        ("name: a, delete: [{defaults: true, resource: pods}]", "stands alone"),
        ("name: a, delete: [{resource: nodes, namespaces: [a], all: true}]", "is cluster-scoped"),
        ("name: a, delete: [{resource: pods, namespaces: ['*', a], all: true}]", "stands alone"),
        ("name: a, delete: [{resource: pods, names: ['web-*']}]", "not an exact name"),
        ("name: a, delete: [{resource: pods, labels: {enabled: true}}]", "quote it"),
        ("name: a, delete: [{resource: pods, where: {spec: {nodeName: a}}}]", "for a nested field"),
    ] {
        check(format!("teardown: {{stages: [{{{stage}}}]}}")).exits(2, said);
    }
}

#[test]
fn defaults_have_to_be_placed_and_shutdown_stages_have_to_be_gentle() {
    let stages = "teardown: {stages: [{name: pods, delete: [{resource: pods, all: true}]}]}";
    check(format!("defaults: [{{{WIDGET}}}]\n{stages}")).exits(2, "has to place them");
    check(format!("defaults: [{{{WIDGET}, keep: true}}]\n{stages}")).exits(0, "valid");
    check(format!("defaults: [{{{}}}]", WIDGET.replace("Widget", "Widget."))).exits(2, "is not a kind");
    check(format!("defaults: [{{{WIDGET}}}, {{{WIDGET}}}]")).exits(2, "already a default");
    check(format!("{stages}\nsidecar: {{onShutdown: {{stages: [pods]}}}}"))
        .exits(2, "must be a release or a disarm stage");
    check(format!("{stages}\nsidecar: {{onShutdown: {{stages: [pod]}}}}")).exits(2, "did you mean `pods`?");
}

#[test]
fn a_dependent_cannot_be_written_so_that_a_parent_picks_its_victim() {
    let plan = |dependent: &str| {
        let dependent = dependent.replace('<', "'${parent.").replace('>', "}'");
        format!(
            "sidecar: {{parents: [{{select: {{resource: services, namespaces: ['*']}}, finalizer: a.io/b, dependents: [{{{dependent}}}]}}]}}"
        )
    };
    for (dependent, code, said) in [
        ("select: {resource: secrets, names: [<spec.secret>]}", 2, "not its own"),
        ("select: {resource: secrets, labels: {a: <metadata.name>}}", 2, "not its own"),
        ("select: {resource: secrets, where: {a: {not: <metadata.uid>}}}", 2, "not its own"),
        ("select: {resource: secrets, labels: {a: <metadata.name>, b: <metadata.namespace>}}", 0, "valid"),
        ("select: {resource: secrets, labels: {a: <metadata.uid>}}", 0, "valid"),
        ("select: {resource: secrets, names: [<metadata.name>], namespaces: [<metadata.namespace>]}", 0, "valid"),
        ("select: {resource: secrets, names: [<metadata.name>], labels: {a: <metadata.namespace>}}", 2, "not its own"),
        (
            "select: {resource: secrets, namespaces: [<spec.target>], labels: {a: <metadata.name>, b: <metadata.namespace>}}",
            2,
            "not its own",
        ),
        ("select: {resource: secrets}", 2, "all: true"),
        (
            "adopt: true, object: {apiVersion: v1, kind: Secret, metadata: {name: <metadata.name>}}",
            2,
            "could name any object",
        ),
        ("object: {apiVersion: v1, kind: <spec.kind>, metadata: {name: a}}", 2, "the kind cannot come from the parent"),
        ("object: {apiVersion: v1, kind: Namespace, metadata: {name: <metadata.uid>}}", 2, "withContents"),
        ("object: {apiVersion: v1, kind: Secret, metadata: {name: a, finalizers: [a.io/b]}}", 2, "no finalizer"),
        ("object: {apiVersion: v1, kind: Secret, metadata: {name: <spec[*]>}}", 2, "the path of one field"),
    ] {
        check(plan(dependent)).exits(code, said);
    }
}

#[test]
fn a_default_that_holds_data_is_never_replaced() {
    for kind in ["Secret", "ConfigMap", "PersistentVolumeClaim", "Namespace"] {
        let object = format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: a}}}}");
        check(format!("defaults: [{{update: replace, object: {object}}}]")).exits(2, "hold data");
    }
}
