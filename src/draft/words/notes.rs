//! What a draft says beside its stages and its selectors.

use std::{collections::BTreeSet, fmt};

use crate::{
    attribution::operator::ties::Tie,
    draft::doubts::{Doubt, Objection},
    plan::Resource,
    report::words::few,
};

pub const CRD_GUARD: &str = "If this release installed their CRD, Helm deletes them with it, so back them up and delete \
                             them first. If it did not, skip the guards.";
pub const NAMESPACE_GUARD: &str = "If this release installed their namespace, Helm deletes them with it, so move or \
                                   delete them first. If it did not, skip the guards.";
pub const USERS_IN_NAMESPACE: &str =
    "Helm deletes the chart's namespace, with the claims and with users' objects in it.";
pub const PROGRAMS_IN_NAMESPACE: &str =
    "What a program keeps there may be the key to a user's volume, or the record of where that is.";

/// What a guard leaves out.
pub fn exceptions(has_chart_objects: bool, has_defaults: bool) -> &'static str {
    match (has_chart_objects, has_defaults) {
        (false, false) => "",
        (true, false) => "All but this release's own.",
        (false, true) => "All but the default that the operator's RBAC names, unless someone else has written to it.",
        (true, true) => "All but this release's own, and the default that the operator's RBAC names.",
    }
}

/// Proposes a guard that leaves out the objects of these `names`, and with `dependents` those that have an owner.
pub fn narrower_guard(resource: &Resource, names: &[&str], dependents: bool) -> String {
    let mut made = Vec::new();
    if !names.is_empty() {
        made.push(few(names));
    }
    if dependents {
        made.push("those that have an owner".to_owned());
    }
    format!(
        "UNSURE: the operator made {}, but may have done so for a user, so the guard takes them too. If they hold \
         nobody's data, use the following in place of the guards for {resource} above.",
        made.join(" and ")
    )
}

pub const OTHER_INSTALLATION: &str =
    "Another installation: in this namespace, by Helm or applied without it, or anywhere else.";

pub const DEAD_WEBHOOKS: &str = "If the operator is already down, its webhooks would fail the next stage.";
pub const CHART_OBJECTS: &str = "The chart's own objects. Helm would delete them after the operator, with nobody left \
                                 to finalize them. `force` gives up on a clean-up that takes longer than `after`.";

pub const CONTROLLERS: &str = "From here on, nothing puts back what the later stages remove.";
pub const SERVERS: &str = "These convert or serve the objects above, so they stop late.";
pub const RIGHTS_UNKNOWN: &str = "Its rights could not be read.";
pub const MAY_WRITE: &str = "Its ServiceAccount may write to the cluster.";
pub const SERVES: &str = "It serves the API server.";
pub const MAY_HOLD_A_LEASE: &str = "It may hold a Lease.";

pub const WEBHOOKS: &str = "These webhooks call the operator, and would fail the writes that follow.";
pub const SHARED_WEBHOOKS: &str = "UNSURE: it calls the release, but has others' webhooks too.";
pub const HOOK_REGISTRATION: &str = "A hook of the chart that calls only the release.";
pub const OPERATORS_REGISTRATION: &str = "It is not in the chart, and calls only the release.";

pub fn users_registration(authors: &[String]) -> String {
    format!("UNSURE: it calls only the release, but {} wrote it.", few(authors))
}

pub const CONVERSION: &str = "A CRD whose conversion webhook is gone cannot be read at every version.";
pub const CONVERTED_AND_DELETED: &str = "The release converts it, and Helm deletes it next.";
pub const CONVERTED_AND_KEPT: &str = "UNSURE: the release converts it, and it stays. Its objects may not be released \
                                      without this. With it, a write through another version than the stored one can \
                                      drop users' fields.";

pub const OWN_KINDS: &str = "Users' objects stay, without the operator's finalizers. Another release of the chart \
                             still needs those, so this waits for the last one.";
pub const OTHER_KINDS: &str = "The operator's RBAC lets it put a finalizer on these too. The hook gets the right to \
                               patch each, so remove the kinds that you know it leaves alone.";

/// Says which of the operator's finalizers are on a kind now, given each with its field managers.
pub fn finalizers_on(resource: &Resource, finalizers: &[(&String, &BTreeSet<String>)]) -> String {
    if finalizers.is_empty() {
        return String::new();
    }
    let names = few(finalizers.iter().map(|(name, _)| name));
    let verb = if finalizers.len() == 1 { "is" } else { "are" };
    let managers: BTreeSet<_> = finalizers.iter().flat_map(|(_, managers)| *managers).collect();
    let by = if managers.is_empty() { String::new() } else { format!(", set by {}", few(managers)) };
    format!("{names} {verb} on {}{by}.", resource.plural())
}

pub const LEFTOVERS: &str = "Helm will not remove these.";
pub const NAMESPACE_LEFTOVERS: &str =
    "Helm will not remove these. They stay while another release of the chart is in the namespace.";
pub const CLUSTER_LEFTOVERS: &str =
    "Helm will not remove these. They go with the last release of the chart in the cluster.";
pub const REFERENCED_LEFTOVERS: &str =
    "These go with the last release of the chart, and only if nothing refers to them.";
pub const HOOKS: &str = "Hooks of the chart, which Helm leaves.";

pub fn doubtful_hook(objection: Objection) -> String {
    format!("UNSURE: a hook of the chart, which Helm leaves, but {objection}.")
}

fn ties(ties: &[Tie], separator: &str) -> String {
    if ties.is_empty() {
        return "written by the operator's field manager".into();
    }
    ties.iter().map(Tie::to_string).collect::<Vec<_>>().join(separator)
}

pub fn proven(authors: &[String], found: &[Tie]) -> String {
    let best = found.get(..2).unwrap_or(found);
    format!("New since the snapshot, written by {}, and {}.", few(authors), ties(best, " and "))
}

pub fn proven_but(found: &[Tie], objection: Objection) -> String {
    format!("UNSURE: new, {}, but {objection}.", ties(found, ", "))
}

pub fn possible(found: &[Tie], doubt: Doubt, objection: Option<Objection>) -> String {
    let reason = objection.map_or(doubt.to_string(), |objection| objection.to_string());
    format!("UNSURE: {}, but {reason}.", ties(found, ", "))
}

impl fmt::Display for Tie {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Marked(key) => return write!(f, "marked {key}"),
            Self::Named => "named after the operator",
            Self::Labelled => "labelled after the operator",
            Self::Owned => "owned out of the garbage collector's reach",
            Self::HeldByItsPod => "held by the operator's pod",
            Self::NamedInItsRbac => "named in the operator's RBAC",
            Self::BoundToItsAccounts => "bound only to the release's ServiceAccounts",
            Self::ForItsProvisioner => "for the operator's provisioner",
            Self::ForItsCsiDriver => "for the operator's CSI driver",
            Self::RoleOfItsBinding => "the role of the operator's binding",
        })
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoTie => "nothing else ties it to the operator",
            Self::NoSnapshot => "without --since, nothing shows that it is new",
            Self::NotNew => "the snapshot does not show it to be new",
            Self::RightsUnknown => "the operator's rights could not be read",
            Self::NoAuthor => "it has no field manager",
            Self::OtherAuthor => "another program writes it too",
        })
    }
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unselectable => "its name cannot be selected",
            Self::MayServeUsersObject => "it may serve the user's object that it is named after",
            Self::MayHoldStateOfUsersObject => "it may hold the state of the user's object that it is named after",
            Self::MayHoldState => "it may hold state that users' objects depend on",
            Self::InUsersNamespace => "it is in a user's namespace",
            Self::KindMayHoldData => "objects of its kind may hold users' data or serve their workloads",
            Self::NeededAfterDelete => "a post-delete hook may need it",
            Self::NameUnknown => "its name in another release is not known",
        })
    }
}

pub const KEYS: &str =
    "Such keys are new since the snapshot, and are named after the operator. Those that users set stay.";
pub const TAINTS: &str = "These taints are new since the snapshot, and are named after the operator.";
pub const POSSIBLE_KEYS: &str = "UNSURE: the operator's field manager set these keys, but they are not named after it.";

pub const AGGREGATED_ROLES: &str =
    "Kubernetes may make these again while Helm deletes the roles that they aggregate, so they go first.";
pub const NEEDED_BY_A_LATER_HOOK: &str = "UNSURE: a pre-delete hook that runs later may need them.";

/// `unlisted` counts what no stage had room for.
pub fn unexplained(unlisted: usize) -> String {
    let more = if unlisted == 0 { String::new() } else { format!(" There are {unlisted} more.") };
    format!(
        "What follows is new since the snapshot, and `verify` will report it. Nothing shows that it is the operator's. \
         Uncomment what is, and give the rest to `verify --ignore`.{more}"
    )
}

/// `is_peers` says that its name or its namespace is that of another installation.
pub fn unexplained_by(managers: &[String], is_peers: bool) -> String {
    let by =
        if managers.is_empty() { "nothing shows who wrote it".into() } else { format!("written by {}", few(managers)) };
    format!("UNSURE: {by}{}.", if is_peers { ", and it looks like another installation's" } else { "" })
}
