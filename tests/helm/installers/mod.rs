//! An install, an upgrade and an uninstall with each installer, and that nothing is left.
//! OpenTofu, helmfile and kustomize are the real programs. Argo CD, Flux and k3s are imitated.

mod argo_cd;
mod flux;
mod helmfile;
mod k3s;
mod kustomize;
mod product;
mod tofu;

/// The CRD of the kind by which an installer is told to install a release.
pub fn source_crd(api_version: &str, kind: &str) -> String {
    let ((group, version), plural) = (api_version.split_once('/').unwrap(), kind.to_lowercase() + "s");
    format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.{group}}},
          spec: {{group: {group}, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}},
            versions: [{{name: {version}, served: true, storage: true,
              schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}]}}}}"
    )
}
