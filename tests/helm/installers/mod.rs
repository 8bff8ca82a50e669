//! An install, an upgrade and an uninstall with each installer, and that nothing is left.
//! OpenTofu, helmfile and kustomize are the real programs. Argo CD and Flux are imitated.

mod argo_cd;
mod flux;
mod helmfile;
mod kustomize;
mod product;
mod tofu;
