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
pub fn narrower_guard(resource: &Resource, names: &[String], dependents: bool) -> String {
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

pub const BUT_THE_NODES: &str = "All but those that the operator makes, one for each node.";
pub const ONE_FOR_EACH_NODE: &str = "The operator makes one for each node.";
pub const PERHAPS_FOR_EACH_NODE: &str =
    "UNSURE: the operator made one for each node. Use this if it makes none of this kind for users.";
pub const A_DEFAULT: &str = "A default of the operator's, which its RBAC names.";

pub const INSTALLATIONS: &str = "A stage with `lastInstallation` is left to any other release that these find.";

pub const DEAD_WEBHOOKS: &str = "If the operator is already down, its webhooks would fail the next stage.";
pub const CHART_OBJECTS: &str = "The chart's own objects. Helm would delete them after the operator, with nobody left \
                                 to finalize them. `force` gives up on a clean-up that takes longer than `after`.";

pub const CONTROLLERS: &str = "From here on, nothing puts back what the later stages remove.";
pub const SERVERS: &str = "These convert or serve the objects above, so they stop late.";
pub const RIGHTS_UNKNOWN: &str = "Its rights could not be read.";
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

pub const OWN_KINDS: &str = "Users' objects stay, without the operator's finalizers.";
pub const SHARED_KINDS: &str = "The pods that run for users' objects may write these too. A finalizer that they put \
                                back is theirs, and stays. `verify` cannot see that, so accept it in the ignore file.";
pub const NO_FINALIZER_YET: &str = "No finalizer was seen, but some of the kinds had no object. Users' objects stay.";

pub fn kinds_with_no_evidence<'a>(kinds: impl Iterator<Item = &'a Resource>) -> String {
    let kinds: BTreeSet<_> = kinds.map(Resource::plural).collect();
    format!("UNSURE: the operator may write {}, but had no finalizer on any. Add a kind that gets one.", few(kinds))
}

pub const REFERENCED_LEFTOVERS: &str = "These go only if nothing refers to them.";
pub const HOOKS: &str = "Hooks of the chart, which Helm leaves.";

pub fn doubtful_hook(objection: Objection) -> String {
    format!("UNSURE: a hook of the chart, which Helm leaves, but {objection}.")
}

fn best(ties: &[Tie]) -> String {
    ties.first().map_or("written by the operator's field manager".into(), Tie::to_string)
}

pub fn proven(found: &[Tie]) -> String {
    format!("New since the snapshot, and {}.", best(found))
}

pub fn proven_but(found: &[Tie], objection: Objection) -> String {
    format!("UNSURE: {}, but {objection}.", best(found))
}

pub fn possible(found: &[Tie], doubt: Doubt, objection: Option<Objection>) -> String {
    let reason = objection.map_or(doubt.to_string(), |objection| objection.to_string());
    format!("UNSURE: {}, but {reason}.", best(found))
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
            Self::MayServeUsersObject => "it may serve a user's object",
            Self::MayHoldStateOfUsersObject => "it may hold the state of the user's object that it is named after",
            Self::MayHoldState => "it may hold state that users' objects depend on",
            Self::InUsersNamespace => "it is in a user's namespace",
            Self::KindMayHoldData => "one of its kind may hold users' data or serve them",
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

/// `unlisted` counts what no stage had room for.
pub fn unexplained(unlisted: usize) -> String {
    let more = if unlisted == 0 { String::new() } else { format!(" There are {unlisted} more.") };
    format!(
        "What follows is new since the snapshot, and `verify` will report it. Nothing shows that it is the operator's. \
         Uncomment what is, and give the rest to `verify --ignore`.{more}"
    )
}

pub fn unexplained_by(managers: &[String]) -> String {
    let by =
        if managers.is_empty() { "nothing shows who wrote it".into() } else { format!("written by {}", few(managers)) };
    format!("UNSURE: {by}.")
}
