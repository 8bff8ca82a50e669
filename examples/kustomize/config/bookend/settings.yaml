image: {repository: localhost/bookend, tag: test}
install:
  alongside: true                              # the install is an ordinary Job
sidecar:
  serviceAccountName: acme-controller-manager  # the operator's, with its prefix
  podTemplate: true                            # what kustomization.yaml copies the sidecar from
  keepAccess: true                             # release finalizers under a bare `kubectl delete` too
commonLabels: {app.kubernetes.io/managed-by: kustomize}
