//! The rules for the `certificates` section.

use std::collections::HashSet;

use super::findings::{Findings, each};
use crate::plan::{Certificate, NamedObjects, Plan, SecretKeys, known, names};

impl Findings {
    pub(super) fn certificates(&mut self, plan: &Plan) {
        let mut secrets = HashSet::new();
        let mut services = HashSet::new();
        for (path, certificate) in each(".certificates", &plan.certificates) {
            let Certificate { secret, service, .. } = certificate;
            let at = format!("{path}.secret");
            self.forbid(!names::is_dns_name(secret), &at, "is not the name of a Secret");
            self.forbid(!secrets.insert(secret), &at, "an earlier certificate is kept in this Secret");
            let mut defaults = plan.defaults.iter().filter(|default| !default.retired);
            let is_a_default = defaults.any(|default| {
                default.selector().resource == known::SECRETS
                    && default.object.name() == secret
                    && default.object.namespace().is_none_or(|namespace| namespace == plan.namespace)
            });
            self.forbid(is_a_default, &at, "this Secret is also among the defaults; take it out there");

            let at = format!("{path}.service");
            self.forbid(!names::is_dns_label(service), &at, "is not the bare name of a Service, such as acme-webhook");
            self.forbid(!services.insert(service), &at, "an earlier certificate is for this Service");

            self.named_objects(&format!("{path}.inject"), &certificate.inject, &Certificate::INJECTABLE);
            self.named_objects(&format!("{path}.restart"), &certificate.restart, &known::WITH_ROLLOUTS);
            self.secret_keys(&format!("{path}.keys"), &certificate.keys);
            if certificate.valid_days.is_some_and(|days| !(1..=Certificate::MOST_DAYS).contains(&days)) {
                self.add(&format!("{path}.validDays"), format!("must be from 1 to {}", Certificate::MOST_DAYS));
            }
        }
    }

    fn named_objects(&mut self, path: &str, entries: &[NamedObjects], resources: &[&str]) {
        for (path, entry) in each(path, entries) {
            if !entry.resource.is_one_of(resources) {
                self.add(&format!("{path}.resource"), format!("must be one of {}", resources.join(", ")));
            }
            for (path, name) in each(&format!("{path}.names"), &entry.names) {
                if !names::is_object_name(name) {
                    self.add(&path, format!("`{name}` is not an exact name"));
                }
            }
        }
    }

    fn secret_keys(&mut self, path: &str, keys: &SecretKeys) {
        for (field, key) in [("ca", &keys.ca), ("cert", &keys.cert), ("key", &keys.key)] {
            let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            if !is_plain || key.is_empty() || key == "." || key.starts_with("..") || key.len() > 240 {
                self.add(&format!("{path}.{field}"), format!("`{key}` is not a key of a Secret, such as tls.crt"));
            }
        }
        let staged = keys.staged();
        let distinct = HashSet::from([&keys.ca, &keys.cert, &keys.key, &staged.cert, &staged.key]);
        self.forbid(distinct.len() < 5, path, "must differ from each other, and from the `next.` keys of a renewal");
    }
}
