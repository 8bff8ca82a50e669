//! Leaves the next hook the rights to settle what this one leaves unsettled.
//!
//! After a rollback, that hook is of a revision which knows nothing of it. So the rights are in a
//! role that no revision renders, and that is there only for as long as the record needs it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Context, interim};
use crate::{
    cluster::{ErrorKind, Kind, Object, Result},
    plan::{Permission, Plan, Stage, names},
    record::Record,
};

const ROLE: &str = "handover";
const GROUP: &str = "rbac.authorization.k8s.io";
const CLUSTER: &str = "*";

/// A namespace, or the whole cluster.
#[derive(Clone, Copy)]
struct RoleScope<'a>(&'a str);

impl<'a> RoleScope<'a> {
    fn namespace(self) -> Option<&'a str> {
        Some(self.0).filter(|scope| *scope != CLUSTER)
    }

    fn kind(self) -> &'static str {
        if self.namespace().is_some() { "Role" } else { "ClusterRole" }
    }

    fn plural(self) -> String {
        format!("{}s", self.kind().to_lowercase())
    }
}

/// The rules of each scope's role, which also lets its holders narrow and delete it.
fn rules<'a>(plan: &Plan, permissions: impl Iterator<Item = &'a Permission>) -> BTreeMap<String, Vec<Value>> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    let rule = |group: &str, resource: String, name: Option<String>, verbs: &[&str]| {
        let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
        if let Some(name) = name {
            rule["resourceNames"] = json!([name]);
        }
        rule
    };
    for Permission { resource, subresource, namespace, name, verb } in permissions {
        let scope = RoleScope(namespace.as_deref().unwrap_or(CLUSTER));
        let on_itself = || vec![rule(GROUP, scope.plural(), Some(plan.role_name(ROLE)), &["get", "patch", "delete"])];
        let path = [resource.plural()].into_iter().chain(*subresource).collect::<Vec<_>>().join("/");
        rules.entry(scope.0.to_owned()).or_insert_with(on_itself).push(rule(
            resource.group(),
            path,
            name.clone(),
            &[verb],
        ));
    }
    rules
}

/// Creates or updates `object`, and returns it as it is then.
async fn put(
    cx: &Context,
    resource: &str,
    scope: RoleScope<'_>,
    mut object: Value,
    owner: Option<&Object>,
) -> Result<Object> {
    let Context { cluster, plan, .. } = cx;
    let api = cluster.builtin(&format!("{resource}.{GROUP}")).await?;
    let name = plan.role_name(ROLE);
    let labels: Value = plan.labels().into_iter().chain([(names::ROLE_LABEL, ROLE)]).collect();
    let owner = owner
        .map(|it| json!({"apiVersion": it.api.api_version, "kind": it.api.kind, "name": it.name(), "uid": it.uid()}));
    let metadata = json!({"name": name, "namespace": scope.namespace(), "labels": labels, "ownerReferences": owner.map(|it| [it])});
    json_patch::merge(&mut object, &json!({"apiVersion": api.api_version, "kind": api.kind, "metadata": metadata}));
    match cluster.get(&api.exact_kind(), scope.namespace(), &name).await? {
        Some(live) if crate::plan::contains(&live.value, &object) => Ok(live),
        Some(live) => cluster.apply(&api, &live, object).await,
        None => cluster.create(&api, object).await,
    }
}

async fn grant(cx: &Context, scope: RoleScope<'_>, rules: &[Value], accounts: &[String]) -> Result<()> {
    let is_at_home = scope.namespace() == Some(&cx.plan.namespace);
    let owner = if is_at_home { cx.store.plan_config_map().await? } else { None };
    let role = put(cx, &scope.plural(), scope, json!({"rules": rules}), owner.as_ref()).await?;
    let subject = |name| json!({"kind": "ServiceAccount", "name": name, "namespace": cx.plan.namespace});
    let binding = json!({
        "roleRef": {"apiGroup": GROUP, "kind": scope.kind(), "name": role.name()},
        "subjects": accounts.iter().map(subject).collect::<Value>(),
    });
    put(cx, &format!("{}bindings", scope.kind().to_lowercase()), scope, binding, Some(&role)).await.map(drop)
}

/// The role owns its binding, so the garbage collector deletes that.
async fn revoke(cx: &Context, scope: RoleScope<'_>) -> Result<()> {
    let kind = Kind::known(&format!("{}.{GROUP}", scope.plural()));
    match cx.cluster.get(&kind, scope.namespace(), &cx.plan.role_name(ROLE)).await {
        Ok(Some(role)) if cx.plan.has_labelled(&role.value) => cx.cluster.delete(&role).await,
        // Only the role itself grants the right to read it, so a refusal means that it has gone.
        Err(error) if error.kind == ErrorKind::Forbidden => Ok(()),
        found => found.map(drop),
    }
}

/// With no `accounts`, it removes every role.
async fn reconcile(cx: &Context, accounts: &[String], coming: &[&Stage]) -> Result<()> {
    let Context { cluster, plan, store, .. } = cx;
    let record = store.read_or_do_without().await?;
    let mut needs = interim::needs(plan, &record);
    needs.undoing(coming.iter().copied());
    needs.permissions.retain(|_| !accounts.is_empty());
    // Nobody may grant a right that they lack.
    let missing = cluster.missing(needs.permissions.iter().collect()).await?;
    let rules = rules(plan, needs.permissions.iter().filter(|permission| !missing.contains(permission)));
    let scopes: BTreeSet<_> = rules.keys().cloned().collect();
    if !scopes.is_subset(&record.handover) {
        store.update_for_install(|record| record.handover.extend(scopes.clone())).await?;
    }
    for (scope, rules) in &rules {
        match grant(cx, RoleScope(scope), rules, accounts).await {
            // A revision that makes no such role has no right on the binding of another's.
            Err(error) if error.kind == ErrorKind::Forbidden && coming.is_empty() => {}
            Err(error) if matches!(error.kind, ErrorKind::NoNamespace | ErrorKind::Terminating) => {}
            outcome => outcome?,
        }
    }
    for scope in record.handover.difference(&scopes) {
        revoke(cx, RoleScope(scope)).await?;
        store
            .try_update(|record: &mut Record| {
                record.handover.remove(scope);
            })
            .await?;
    }
    Ok(())
}

async fn reconcile_or_warn(cx: &Context, accounts: &[String], coming: &[&Stage]) {
    if let Err(error) = cx.cluster.retry(async || reconcile(cx, accounts, coming).await).await {
        cx.reporter().warn(format!("the role {} is not as the next hook needs it: {error}", cx.plan.role_name(ROLE)));
    }
}

/// Gives the hooks' `accounts` what it takes to settle the record and to undo the `coming` stages, and no more.
pub async fn update(cx: &Context, accounts: &[String], coming: &[&Stage]) {
    // A dry run changes nothing that a later hook would have to settle.
    if cx.is_dry_run() {
        return;
    }
    // A run by hand does not know the hooks, so it leaves their role until nothing needs it.
    if accounts.is_empty()
        && let Ok(Some(record)) = cx.store.read().await
        && !interim::needs(&cx.plan, &record).permissions.is_empty()
    {
        return;
    }
    reconcile_or_warn(cx, accounts, coming).await;
}

/// For a release that is going.
pub async fn end(cx: &Context) {
    reconcile_or_warn(cx, &[], &[]).await;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Resource;

    #[test]
    fn each_scope_gets_its_own_permissions_and_the_right_to_give_its_role_up() {
        let plan = Plan::example("{}");
        let permission = |resource, subresource, namespace: Option<&str>, name: Option<&str>| Permission {
            resource: Resource::known(resource),
            subresource,
            namespace: namespace.map(str::to_owned),
            name: name.map(str::to_owned),
            verb: "patch",
        };
        let permissions = [
            permission("deployments.apps", Some("scale"), Some("ops"), Some("operator")),
            permission("widgets.acme.io", None, None, None),
        ];
        let on_itself = |roles| json!({"apiGroups": [GROUP], "resources": [roles], "resourceNames": ["bookend:ops:acme:handover"], "verbs": ["get", "patch", "delete"]});
        let scale = json!({"apiGroups": ["apps"], "resources": ["deployments/scale"], "resourceNames": ["operator"], "verbs": ["patch"]});
        let widgets = json!({"apiGroups": ["acme.io"], "resources": ["widgets"], "verbs": ["patch"]});
        assert_eq!(
            json!(rules(&plan, permissions.iter())),
            json!({"ops": [on_itself("roles"), scale], "*": [on_itself("clusterroles"), widgets]})
        );
        assert!(rules(&plan, [].iter()).is_empty());
    }
}
