# In a host chart, these go under the key `bookend`. Installed alone, they go at the top level.

# With false, both templates render nothing. Use this and not a `condition` on the dependency,
# which would unload the templates that the host includes.
enabled: true

# With false, the chart also renders for a cluster older than Kubernetes 1.30, where it is not tested.
checkKubeVersion: true

# The plan. A map is taken literally. A string goes through `tpl` in the host's context first.
# The chart fills in `version`, `name` and `namespace` where the plan has none.
# It has no default here, because Helm warns when a string replaces a map.
# plan:
#   teardown:
#     stages:
#       - name: widgets
#         release: [{resource: widgets.example.com, namespaces: ["*"]}]
#         finalizers: [example.com/cleanup]

image:
  # Replaces the registry in `repository`, if that has one. `global.imageRegistry` replaces both.
  registry: ""
  # Where the image is. A chart that was released to a registry has it set, and any other needs it.
  repository: ""
  tag: 0.1.0
  # `sha256:...`. It wins over the tag.
  digest: ""
  # Set by the release, as `REPOSITORY:TAG@DIGEST`. That digest is used for as long as the values above
  # name that repository and tag. Any other image, a mirror's too, goes by `digest` or `tag`.
  published: ""
  pullPolicy: IfNotPresent

# The CRDs to apply before each install and upgrade.
crds:
  # Globs of files in the host chart, plain or `.gz`. Keep them out of `crds/`, which Helm applies itself.
  files: []
  # A folder of CRDs in the image, for a set that does not fit into Helm's release.
  path: ""
  # The image that has that folder, built on bookend's. By default it is `image`.
  image: ""
  # The CRDs' names, which give the hook its rights on them and on their objects. The chart
  # finds those of plain files itself.
  names: []
  # The semantic version that tells newer CRDs from older. By default it is the host chart's.
  version: ""
  # Fields that objects may lose to a change of their CRD, each as CRD:PATH.
  dropFields: []

# The pre-install and pre-upgrade hook. It is rendered only for CRDs or a plan with `prepare` or `certificates`.
prepare:
  # The hook's weight. With 1 it runs after the chart's own hooks of weight 0.
  weight: 1
  # Stages and named guards to skip, or `guards` for all of those.
  skip: []
  # An existing ServiceAccount to run as; may be a template. By default the chart makes one.
  serviceAccountName: ""

install:
  # The post-install, post-upgrade and post-rollback hook.
  enabled: true
  # Also run the install as an ordinary Job, next to the workload. For an operator that is not
  # ready until its default objects exist: `helm --wait`, Flux and Argo CD never reach the hook.
  alongside: false
  # Stages to skip.
  skip: []
  # An existing ServiceAccount to run as; may be a template. By default the chart makes one.
  serviceAccountName: ""

teardown:
  # The pre-delete hook.
  enabled: true
  # The hook's weight. With 1 it runs after the chart's own pre-delete hooks of weight 0, which can
  # then refuse the uninstall before anything is deleted. A weight in `jobs.annotations` wins.
  weight: 1
  # An existing ServiceAccount to run as; may be a template. By default the chart makes one.
  serviceAccountName: ""

sidecar:
  # With false, `bookend.sidecar` renders nothing and its RBAC is left out.
  enabled: true
  # The ServiceAccount of the pod that includes `bookend.sidecar`; may be a template. It is given
  # the sidecar's RBAC. Leave it empty if no pod does.
  serviceAccountName: ""
  # Have the sidecar keep a copy of its identity and its rights until it has shut down, so that it
  # can release finalizers under `helm uninstall --no-hooks` and `kubectl delete`.
  keepAccess: false
  # Where the kept ServiceAccount lives, if not in the release's namespace. Before Kubernetes 1.33,
  # only one in another namespace outlasts the pod when the release's is deleted.
  keepAccessNamespace: ""
  # Serve /metrics and /healthz on this port. 0 is off.
  metricsPort: 0
  # Replaces `resources` for the sidecar.
  resources: {}
  # For a pod that mounts its ServiceAccount token by hand.
  volumeMounts: []
  # Where the chart is rendered alone: also render the container, for kustomize to copy.
  podTemplate: false

rbac:
  # With false, the chart makes no roles or bindings. `bookend check --permissions` lists what
  # each mode needs.
  create: true
  # With false, the chart leaves out the reads that only a safety check needs: of CRDs, of volume
  # claims, of workloads and of the installer's own object. For whoever does not hold those rights.
  safetyChecks: true
  # RBAC rules to add to those derived from the plan. A rule is cluster-wide unless it has
  # `namespaces: [...]`.
  extraRules:
    prepare: []
    install: []
    teardown: []
    sidecar: []

# On every object that the chart renders. The Jobs' pods get neither, so that the host's labels
# cannot put them behind its Services.
commonLabels: {}
commonAnnotations: {}

# Values of the host chart for the Jobs to follow, each as a list of paths such as `controller.tolerations`.
# The first that is set counts, and is added to the value of that name below. A `createRbac` that is
# false turns `rbac.create` off.
inherit:
  tolerations: []
  nodeSelector: []
  imagePullSecrets: []
  createRbac: []

# --- Every container: the Jobs' and the sidecar ---

# More environment variables, as in a pod spec.
env: []

# For a Job, `auto` is 200m of CPU and 64Mi to 128Mi, which quotas and limit ranges admit. For the
# sidecar it is 10m with no limit, and 32Mi to 128Mi. If you set a CPU request and no limit, there is none.
resources:
  requests: {cpu: auto, memory: auto}
  limits: {cpu: auto, memory: auto}

# The image's user is numeric and not root. No UID is set here, so that OpenShift can pick one.
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}

# --- The Jobs and their pods. The sidecar lives in the host's pod and follows that. ---

jobs:
  # The time that a pod has to start. A Job's deadline is this, the plan's timeout, and 15 s for
  # the report. With the default timeout of 4m, the Job fails before Helm gives up at 5m.
  startupSeconds: 30
  # How long a failed hook Job stays for reading, unless the next run replaces it first.
  ttlSecondsAfterFinished: 86400
  # Whether Helm is asked to print the hooks' logs. That crashes Flux's helm-controller, so `auto`
  # asks only when the Helm command renders the chart.
  printLogs: auto
  annotations: {}

# Names, or `{name: ...}`. Added to `global.imagePullSecrets`.
imagePullSecrets: []
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ""
# For an operator that provides the pod network. Restricted Pod Security forbids it.
hostNetwork: false
