//! Everything that the cluster shows of one release and its operator.

use std::collections::{BTreeSet, HashSet};

use super::{
    census::{Census, Usage},
    kinds::{CustomKind, Kinds},
    registrations,
    registrations::{Owner, Registration},
    rights::Rights,
    workloads::Operator,
};
use crate::{
    attribution::{
        identity::Identity,
        managers::{is_one_of, is_program},
    },
    cluster::{Key, Object},
    helm::release::Release,
    inventory::{reader::BestEffortReader, snapshot::Snapshot},
    kubernetes::managed_fields,
    plan::{Resource, known},
};

#[derive(Default)]
pub struct Survey {
    pub release: Release,
    /// The snapshot from before the install.
    pub before: Option<Snapshot>,
    pub operator: Operator,
    pub kinds: Kinds,
    pub registrations: Vec<Registration>,
    pub census: Census,
    pub identity: Identity,
    /// The operator's kinds that may be written by pods which it starts for users' objects, and which outlast it.
    pub shared_with_operands: BTreeSet<Resource>,
    /// Whether others have been at work in the cluster since the install, so that much is new.
    pub is_busy: bool,
}

impl Survey {
    pub async fn gather(reader: &BestEffortReader, release: Release, before: Option<Snapshot>, is_busy: bool) -> Self {
        let operator = Operator::find(reader, &release).await;
        let (kinds, registrations) = tokio::join!(
            Kinds::find(reader, &release, &operator, before.as_ref(), is_busy),
            registrations::find(reader, &release, &operator)
        );
        let crds: Vec<_> = kinds.crds.iter().map(|crd| &crd.resource).collect();
        let census = Census::take(reader, &release, &operator, &crds, before.as_ref()).await;

        let groups = kinds.own_groups(&release.chart_name, &operator.rights);
        let others = kinds.all.iter().map(|it| it.group().to_owned()).filter(|it| !groups.contains(it)).collect();
        let identity = Identity { programs: operator.programs(), ..Identity::new(&release.chart_name, groups, others) };
        let shared_with_operands = BTreeSet::new();
        let mut survey =
            Self { release, before, operator, kinds, registrations, census, identity, shared_with_operands, is_busy };
        survey.identity.managers = survey.managers();
        let accounts = survey.accounts_of_operands();
        if !is_busy && !accounts.is_empty() {
            let rights = Rights::of(Some(&reader.rbac().await.unwrap_or_default()), &accounts);
            let kinds = survey.own_crds().map(|crd| &crd.resource).filter(|kind| rights.may_finalize(kind));
            survey.shared_with_operands = kinds.cloned().collect();
        }
        survey
    }

    /// The ServiceAccounts that one of the operator's objects owns.
    fn accounts_of_operands(&self) -> Vec<Key> {
        let Some(now) = &self.census.snapshot else { return Vec::new() };
        let objects = self.own_crds().flat_map(|crd| now.of_resource(crd.resource.as_str()));
        let uids: HashSet<_> = objects.map(|object| object.uid).collect();
        let owned = now.of_resource("serviceaccounts").filter(|it| it.owners.iter().any(|owner| uids.contains(owner)));
        owned.map(|account| Key::new(account.namespace(), &account.name)).collect()
    }

    pub fn is_own_kind(&self, resource: &Resource) -> bool {
        self.identity.groups.contains(resource.group())
    }

    pub fn own_crds(&self) -> impl Iterator<Item = &CustomKind> {
        self.kinds.crds.iter().filter(|crd| self.is_own_kind(&crd.resource))
    }

    /// The operator's kinds that it may write, and of which there is no object.
    pub fn unused_kinds(&self) -> impl Iterator<Item = &Resource> {
        let writable = self.own_crds().map(|crd| &crd.resource).filter(|it| self.operator.rights.may_change_some(it));
        writable.filter(|resource| self.usage(resource).is_none_or(|usage| usage.names.is_empty()))
    }

    pub fn usage(&self, resource: &Resource) -> Option<&Usage> {
        self.census.usages.get(resource)
    }

    /// Whether the snapshot shows that the object was not there before the install.
    pub fn is_new(&self, object: &Object) -> bool {
        self.before.as_ref().is_some_and(|before| before.lacks(object))
    }

    /// The field managers of writes that only the operator would make.
    fn managers(&self) -> BTreeSet<String> {
        let usages = || self.census.usages.iter();
        let own_kinds = || usages().filter(|(resource, _)| self.is_own_kind(resource)).map(|(_, usage)| usage);
        let is_its_lease = |lease: &&Object| self.operator.holds(lease) || self.operator.rights.names(lease);
        let leases = self.census.unowned(known::LEASES).iter().filter(is_its_lease);
        // A configuration with several authors may have a certificate injector among them.
        let registered = self.registrations.iter().filter(|it| it.owner == Owner::Operator && it.authors.len() == 1);
        let finalizers = || usages().flat_map(|(_, usage)| &usage.finalizers);
        let setters = finalizers().flat_map(|(_, managers)| managers);

        let mut found: BTreeSet<_> = leases.flat_map(managed_fields::authors).collect();
        // Another controller may add a condition to the status, so a stranger's name does not count.
        let status_writers = own_kinds().flat_map(|usage| &usage.status_writers);
        found.extend(status_writers.filter(|manager| self.identity.may_write_as(manager)).cloned());
        found.extend(registered.flat_map(|it| &it.authors).cloned());
        found.extend(setters.filter(|manager| is_one_of(manager, &self.identity.programs)).cloned());
        // Another controller may use a finalizer under the same domain, so this is the last resort.
        if found.is_empty() {
            let in_group = finalizers().filter(|(name, _)| self.identity.has_group_of(name));
            found.extend(in_group.flat_map(|(_, managers)| managers).filter(|it| is_program(it)).cloned());
            if found.len() > 1 {
                found.retain(|manager| self.identity.may_write_as(manager));
            }
        }
        found.retain(|manager| is_program(manager));
        found
    }
}
