use super::*;

const CRD: &str = "customresourcedefinitions.apiextensions.k8s.io/widgets.acme.io";

/// Each difference as `VERDICT NAME [KEY]`.
fn compare_with(first: &str, second: Option<&str>, now: &str, users: &Users, ignore: &Ignore) -> Vec<String> {
    let (first, second, now) = (Snapshot::sketch(first), second.map(Snapshot::sketch), Snapshot::sketch(now));
    let mut found = Vec::new();
    Comparison::new(&first, second.as_ref(), &now, users, ignore).for_each(|it| {
        found.push(format!("{} {} {}", it.verdict, it.object.name, it.key.unwrap_or_default()).trim().to_owned());
    });
    found.sort();
    found
}

fn compare(first: &str, second: Option<&str>, now: &str) -> Vec<String> {
    compare_with(first, second, now, &Users::default(), &Ignore::default())
}

#[test]
fn what_kubernetes_does_by_itself_is_no_difference() {
    let first = "nodes/a {taints: {node.kubernetes.io/not-ready: [kubelet]}}
        nodes/scaled-down
        replicasets.apps/n/web
        pods/n/web-1 {owners: [web], authors: [kube-controller-manager]}";
    let now = "nodes/a {annotations: {csi.volume.kubernetes.io/nodeid: [kubelet]}}
        nodes/scaled-up
        replicasets.apps/n/web
        pods/n/web-2 {owners: [web], authors: [kube-controller-manager]}
        serviceaccounts/m/default
        leases.coordination.k8s.io/kube-system/apiserver-2 {authors: [kube-apiserver]}";
    assert_eq!(compare(first, None, now), [""; 0]);
}

#[test]
fn a_new_object_is_leaked_unless_it_is_a_users_or_kept_on_purpose() {
    let now = format!(
        "{CRD} {{authors: [helm]}}
        configmaps/n/policy {{release: n/op, annotations: {{helm.sh/resource-policy: []}}}}
        configmaps/n/hook {{authors: [helm], annotations: {{helm.sh/hook: []}}}}
        secrets/n/certs {{authors: [kube-webhook-certgen]}}
        serviceaccounts/n/bare
        widgets.acme.io/n/users {{authors: [kubectl-create, manager]}}
        deployments.apps/n/operand {{owners: [users], authors: [manager]}}
        deployments.apps/n/orphan {{owners: [gone], authors: [manager]}}
        agents.acme.io/on-node {{owners: [node], authors: [manager]}}
        nodes/node"
    );
    let kept = ["kept operand", "kept policy", "kept users", "kept widgets.acme.io"];
    let leaked = ["leaked bare", "leaked certs", "leaked hook", "leaked on-node", "leaked orphan"];
    assert_eq!(compare("nodes/node", None, &now), [&kept[..], &leaked].concat());
}

#[test]
fn a_claim_goes_by_its_stateful_set_and_a_volume_by_its_claim() {
    let now = "statefulsets.apps/n/my-db {authors: [kubectl]}
        persistentvolumeclaims/n/data-my-db-0 {uid: abc, authors: [kube-controller-manager]}
        persistentvolumes/pvc-abc {authors: [csi-provisioner]}
        persistentvolumeclaims/n/data-op-0 {authors: [kube-controller-manager]}";
    assert_eq!(compare("", None, now), ["kept data-my-db-0", "kept my-db", "kept pvc-abc", "leaked data-op-0"]);
}

#[test]
fn keys_on_an_old_object_are_leaked_lost_or_a_users() {
    let first = "nodes/a {labels: {team: [kubectl]}}";
    let now = format!(
        "{CRD} {{authors: [helm]}}
        nodes/a {{labels: {{feature.node.kubernetes.io/x: [nfd], acme.io/opt-in: [kubectl]}}, \
         taints: {{acme.io/busy: [kube-controller-manager], acme.io/old: [kubectl]}}, finalizers: {{acme.io/f: [manager]}}}}"
    );
    let expected = [
        "kept a acme.io/opt-in",
        "kept widgets.acme.io",
        "leaked a acme.io/busy",
        "leaked a acme.io/f",
        "leaked a acme.io/old",
        "leaked a feature.node.kubernetes.io/x",
        "lost a team",
    ];
    assert_eq!(compare(first, None, &now), expected);
}

#[test]
fn a_finalizer_is_stuck_unless_its_controller_is_someone_elses() {
    let first = "secrets/n/old {authors: [backup, manager]}";
    let now = format!(
        "{first}
        widgets.acme.io/n/w {{authors: [kubectl], finalizers: {{acme.com/a: [manager], backup.io/b: [backup], \
         mine.io/c: [kubectl], kubernetes.io/pvc-protection: []}}}}"
    );
    assert_eq!(compare(first, None, &now), ["kept w", "stuck w acme.com/a"]);
}

#[test]
fn a_deletion_is_stuck_unless_it_began_before_the_install() {
    let deleting = "{deleting: '1960-01-01T00:00:00Z'}";
    let first = format!("namespaces/old {deleting}\nnamespaces/since");
    let now = format!("namespaces/old {deleting}\nnamespaces/since {deleting}\nnamespaces/new {deleting}");
    assert_eq!(compare(&first, None, &now), ["stuck new", "stuck since"]);
}

#[test]
fn only_a_recent_deletion_or_an_orphan_is_waited_for() {
    let is_settling = |now| {
        let (first, now) = (Snapshot::default(), Snapshot::sketch(now));
        Comparison::new(&first, None, &now, &Users::default(), &Ignore::default()).is_settling()
    };
    assert!(is_settling("pods/n/a {deleting: '1970-01-01T00:00:30Z'}") && is_settling("pods/n/a {owners: [gone]}"));
    assert!(!is_settling("pods/n/a {deleting: '1969-12-31T23:00:00Z'}") && !is_settling("pods/n/a"));
}

#[test]
fn the_second_snapshot_shows_what_users_lost_and_nothing_of_the_installations() {
    let second = "widgets.acme.io/n/users {authors: [kubectl], finalizers: {acme.io/f: [manager]}}
        widgets.acme.io/n/by-script {authors: [my-script]}
        widgets.acme.io/n/of-users-release {authors: [helm], release: n/shop}
        widgets.acme.io/n/charts {authors: [helm], release: n/op}
        widgets.acme.io/n/operators {authors: [manager]}
        secrets/n/stripped {authors: [kubectl], finalizers: {mine.io/hold: [kubectl], acme.io/f: [manager]}}";
    let users = Users { releases: ["n/shop".into()].into(), ..Users::default() };
    let found = compare_with("", Some(second), "secrets/n/stripped {authors: [kubectl]}", &users, &Ignore::default());
    let lost = ["lost by-script", "lost of-users-release", "lost stripped mine.io/hold", "lost users"];
    assert_eq!(found, [&["kept stripped"][..], &lost].concat());
}

#[test]
fn an_object_that_was_made_again_is_lost_and_a_loss_is_reported_once() {
    let first = "secrets/n/a {authors: [kubectl]}\nsecrets/n/b {authors: [kubectl]}";
    assert_eq!(
        compare(first, Some(first), "secrets/n/a {uid: new, authors: [kubectl]}"),
        ["kept a", "lost a", "lost b"]
    );
}

#[test]
fn what_could_not_be_read_is_neither_lost_nor_leaked() {
    assert_eq!(compare("secrets/n/a\nwidgets.acme.io/n/w", None, "? secrets\n? *.acme.io"), [""; 0]);
    assert_eq!(compare("? secrets", None, "secrets/n/a {authors: [manager]}"), [""; 0]);
}

#[test]
fn owners_in_a_circle_are_no_trap() {
    let now = "configmaps/n/a {owners: [b], authors: [m]}\nconfigmaps/n/b {owners: [a], authors: [m]}";
    assert_eq!(compare("", None, now), ["leaked a", "leaked b"]);
}

#[test]
fn each_kind_of_pattern_ignores_only_what_it_names() {
    let list = |patterns: &[&str]| patterns.iter().map(|it| (*it).to_owned()).collect::<Vec<_>>();
    let ignore = Ignore::new(&list(&["*.acme.io", "secrets/tls-*"]), &list(&["ci-*"]), &list(&["cloud.io/*"]));
    let now =
        "widgets.acme.io/n/w {authors: [m]}\nsecrets/n/tls-a\nsecrets/n/of.acme.io\nsecrets/ci-1/a\nnamespaces/ci-1
        nodes/a {labels: {cloud.io/zone: [m], other: [m]}}";
    assert_eq!(compare_with("nodes/a", None, now, &Users::default(), &ignore), ["leaked a other", "leaked of.acme.io"]);
}
