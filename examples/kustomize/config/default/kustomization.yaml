# As kubebuilder scaffolds it. Adding bookend changes nothing in this folder.
namespace: acme-system
namePrefix: acme-
resources: [crd.yaml, manager.yaml]
