//! The cluster's admission webhooks and policies, and what each does to a write that a deletion needs.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::{backend, certificate::Certificates, memo::Memo};
use crate::{
    cluster::{Key, Object},
    inventory::reader::BestEffortReader,
    kubernetes::{
        admission::{Matcher, Operation, POLICIES, POLICY_BINDINGS, Policy, PolicyBinding, Request, Validation},
        mutation,
        webhooks::{self, ClientConfig, Webhook},
    },
    plan::known,
    report::{ObjectRef, truncate},
    why::{
        causes::{
            admission::{Down, MayRefuse, QUOTE_BYTES},
            backend::DeadService,
        },
        group::Interception,
        tree::Reason,
        unchecked::Unchecked,
    },
};

/// A webhook, or a policy together with one binding that enforces it.
struct Interceptor {
    name: String,
    /// The webhook's configuration, or the policy's binding.
    configuration: ObjectRef,
    /// Whether it has `matchConditions`, which are not evaluated.
    is_conditional: bool,
    mechanism: Mechanism,
    /// A request has to match all of these.
    matchers: Vec<Matcher>,
}

enum Mechanism {
    Webhook {
        fails_closed: bool,
        /// Whether a match condition is known to keep it from the update that removes a finalizer.
        is_exempt: bool,
        client: ClientConfig,
    },
    Policy {
        policy: ObjectRef,
        /// The message, or else the expression, of each of its validations.
        demands: Vec<String>,
    },
}

pub struct Admission {
    interceptors: Vec<Interceptor>,
    dead_services: Memo<Option<Key>, Option<DeadService>>,
    certificates: Certificates,
}

impl Admission {
    pub async fn read(reader: &BestEffortReader) -> Self {
        let webhooks = known::WEBHOOK_CONFIGURATIONS.map(|resource| reader.gather(resource, None, webhooks_in));
        let (webhooks, policies, bindings) = tokio::join!(
            join_all(webhooks),
            reader.gather(POLICIES, None, |policy| [(policy.name().to_owned(), policy)]),
            reader.gather(POLICY_BINDINGS, None, Some),
        );
        let policies: BTreeMap<_, _> = policies.into_iter().flatten().collect();
        let mut interceptors: Vec<_> = webhooks.into_iter().flatten().flatten().collect();
        interceptors.extend(bindings.iter().flatten().filter_map(|binding| enforced_by(binding, &policies)));
        Self { interceptors, dead_services: Memo::default(), certificates: Certificates::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.interceptors.is_empty()
    }

    /// Finds what would intercept any of `requests`, which are all for one object.
    pub fn intercepting(&self, requests: &[Request]) -> Vec<Interception> {
        let mut interceptions = Vec::new();
        for (position, interceptor) in self.interceptors.iter().enumerate() {
            let seen = requests.iter().filter(|request| interceptor.sees(request));
            let operations: Vec<_> = seen.map(|request| request.operation).collect();
            if !operations.is_empty() {
                interceptions.push(Interception { position, operations });
            }
        }
        interceptions
    }

    /// Finds those of `interceptions` that fail the writes, or may. `errors` are what Kubernetes got for such writes.
    pub async fn causes(
        &self,
        reader: &BestEffortReader,
        interceptions: &[Interception],
        errors: &[&str],
    ) -> Vec<Reason> {
        let judged = interceptions.iter().map(|interception| self.judge(reader, interception, errors));
        join_all(judged).await.into_iter().flatten().collect()
    }

    async fn judge(&self, reader: &BestEffortReader, interception: &Interception, errors: &[&str]) -> Option<Reason> {
        let Interceptor { name, configuration, is_conditional, mechanism, .. } =
            self.interceptors.get(interception.position)?;
        let operations = &interception.operations;
        let may_refuse = |marker: &str| MayRefuse {
            name: name.clone(),
            configuration: configuration.clone(),
            policy: None,
            operations: operations.clone(),
            demands: Vec::new(),
            // Kubernetes reports only on its own writes, and the UPDATE that removes a finalizer is not one.
            says: quote_after(errors, marker).filter(|_| *operations != [Operation::Update]),
        };
        let (fails_closed, client) = match mechanism {
            Mechanism::Webhook { fails_closed, client, .. } => (*fails_closed, client),
            Mechanism::Policy { policy, demands } => {
                let cause =
                    may_refuse(&format!("Policy '{name}' with binding '{}' denied request", configuration.name));
                let cause = MayRefuse { policy: Some(policy.clone()), demands: demands.clone(), ..cause };
                return Some(Reason::AdmissionPolicy(cause));
            }
        };
        let service = client.service_key();
        let dead = self.dead_services.get(service.clone(), || backend::if_dead(reader, service.as_ref())).await;
        let failure = quote_after(errors, &format!("failed calling webhook \"{name}\""));
        let certificate = if dead.is_none() { self.certificates.if_bad(reader, client).await } else { None };
        if dead.is_some() || certificate.is_some() || failure.is_some() {
            let down = Down {
                webhook: name.clone(),
                configuration: configuration.clone(),
                operations: operations.clone(),
                conditional: *is_conditional,
                says: if dead.is_some() { None } else { failure },
                service: dead,
                certificate,
            };
            return fails_closed.then_some(Reason::AdmissionWebhook(down));
        }
        if service.is_none() && fails_closed {
            Unchecked::WebhookAtUrl(name).note(reader);
        }
        Some(Reason::LiveWebhook(may_refuse(&format!("admission webhook \"{name}\" denied the request"))))
    }
}

impl Interceptor {
    fn sees(&self, request: &Request) -> bool {
        if request.operation == Operation::Update
            && matches!(self.mechanism, Mechanism::Webhook { is_exempt: true, .. })
        {
            return false;
        }
        // The API server exempts the objects that configure admission, so that they can always be repaired.
        let exempt = match self.mechanism {
            Mechanism::Webhook { .. } => known::WEBHOOK_CONFIGURATIONS,
            Mechanism::Policy { .. } => [POLICIES, POLICY_BINDINGS],
        };
        !request.resource.is_one_of(&exempt) && self.matchers.iter().all(|matcher| matcher.matches(request))
    }
}

/// What follows `marker` in the first of the API server's `errors` that has it.
fn quote_after(errors: &[&str], marker: &str) -> Option<String> {
    let (_, rest) = errors.iter().find_map(|error| error.split_once(marker))?;
    let rest = rest.trim_start_matches([':', ' ']).trim_start_matches("failed to call webhook: ");
    Some(truncate(rest, QUOTE_BYTES).to_owned())
}

fn webhooks_in(configuration: Object) -> Vec<Interceptor> {
    let interceptor = |webhook: Webhook| Interceptor {
        configuration: configuration.reference(),
        is_conditional: !webhook.match_conditions.is_empty(),
        mechanism: Mechanism::Webhook {
            fails_closed: webhook.fails_closed(),
            is_exempt: mutation::is_exempt(&webhook),
            client: webhook.client_config.clone(),
        },
        matchers: vec![webhook.matcher()],
        name: webhook.name,
    };
    webhooks::webhooks(&configuration).into_iter().map(interceptor).collect()
}

/// A binding that only warns or audits cannot hold anything.
fn enforced_by(binding: &Object, policies: &BTreeMap<String, Object>) -> Option<Interceptor> {
    let bound = PolicyBinding::of(binding);
    if !bound.denies() {
        return None;
    }
    let policy = policies.get(&bound.policy_name)?;
    let spec = Policy::of(policy);
    let demand = |validation: Validation| validation.message.unwrap_or(validation.expression);
    let demands = spec.validations.into_iter().map(demand).collect();
    Some(Interceptor {
        name: bound.policy_name,
        configuration: binding.reference(),
        is_conditional: !spec.match_conditions.is_empty(),
        mechanism: Mechanism::Policy { policy: policy.reference(), demands },
        matchers: vec![spec.match_constraints, bound.match_resources],
    })
}
