# Written by scripts/generate from the chart and values.yaml. README.md says how to read it.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: acme-bookend-install
  namespace: acme-system
  labels:
    app.kubernetes.io/component: install
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: install-access
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
data:
  plan.yaml: |
    defaults:
    - object:
        apiVersion: acme.io/v1
        kind: Network
        metadata:
          name: default
      warnOnDelete: true
    name: acme
    namespace: acme-system
    teardown:
      stages:
      - name: operator
        stop:
        - names:
          - acme-operator
          resource: deployments.apps
      - finalizers:
        - acme.io/cleanup
        name: networks
        release:
        - namespaces:
          - '*'
          resource: networks.acme.io
      - delete:
        - defaults: true
        name: defaults
    version: 1
metadata:
  name: acme-bookend-plan
  namespace: acme-system
  labels:
    app.kubernetes.io/component: plan
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/release: acme
    bookend.dev/role: plan
  annotations:
    bookend.dev/install-jobs: acme-bookend-install
    bookend.dev/tracks-install: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bookend:acme-system:acme:sidecar
  labels:
    app.kubernetes.io/component: sidecar
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: sidecar-access
rules:
  - apiGroups: ["apiextensions.k8s.io"]
    resources: ["customresourcedefinitions"]
    resourceNames: ["networks.acme.io"]
    verbs: ["get"]
  - apiGroups: [""]
    resources: ["namespaces"]
    resourceNames: ["acme-system"]
    verbs: ["get"]
  - apiGroups: ["acme.io"]
    resources: ["networks"]
    verbs: ["get","list","patch","watch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bookend:acme-system:acme:sidecar
  labels:
    app.kubernetes.io/component: sidecar
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: sidecar-access
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: bookend:acme-system:acme:sidecar
subjects:
  - kind: ServiceAccount
    name: "acme-operator"
    namespace: acme-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bookend:acme-system:acme:install
  namespace: acme-system
  labels:
    app.kubernetes.io/component: install
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: install-access
rules:
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["acme-bookend-record","acme-bookend-unfinished"]
    verbs: ["create","delete","get","patch"]
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["acme-bookend-witness"]
    verbs: ["create","get","patch"]
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["acme-bookend-plan"]
    verbs: ["get"]
  - apiGroups: ["apps"]
    resources: ["daemonsets"]
    verbs: ["list"]
  - apiGroups: ["apps"]
    resources: ["deployments"]
    resourceNames: ["acme-operator"]
    verbs: ["watch"]
  - apiGroups: ["apps"]
    resources: ["deployments"]
    verbs: ["list"]
  - apiGroups: ["apps"]
    resources: ["deployments/scale"]
    resourceNames: ["acme-operator"]
    verbs: ["get","patch"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create"]
  - apiGroups: ["batch"]
    resources: ["jobs"]
    resourceNames: ["acme-bookend-install"]
    verbs: ["get"]
  - apiGroups: ["acme.io"]
    resources: ["networks"]
    resourceNames: ["default"]
    verbs: ["create","get","list","patch","watch"]
  - apiGroups: ["apps"]
    resources: ["statefulsets"]
    verbs: ["list"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bookend:acme-system:acme:sidecar
  namespace: acme-system
  labels:
    app.kubernetes.io/component: sidecar
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: sidecar-access
rules:
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["acme-bookend-record"]
    verbs: ["create","get","list","patch","watch"]
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["acme-bookend-plan"]
    verbs: ["get"]
  - apiGroups: ["apps"]
    resources: ["daemonsets"]
    verbs: ["get","list"]
  - apiGroups: ["apps"]
    resources: ["deployments"]
    verbs: ["get","list"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create"]
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["get"]
  - apiGroups: ["apps"]
    resources: ["replicasets"]
    verbs: ["get"]
  - apiGroups: ["apps"]
    resources: ["statefulsets"]
    verbs: ["get","list"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bookend:acme-system:acme:install
  namespace: acme-system
  labels:
    app.kubernetes.io/component: install
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: install-access
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: bookend:acme-system:acme:install
subjects:
  - kind: ServiceAccount
    name: "acme-bookend-install"
    namespace: acme-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bookend:acme-system:acme:sidecar
  namespace: acme-system
  labels:
    app.kubernetes.io/component: sidecar
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: sidecar-access
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: bookend:acme-system:acme:sidecar
subjects:
  - kind: ServiceAccount
    name: "acme-operator"
    namespace: acme-system
---
# kustomize copies the container into the operator's workload, and leaves this object out.
apiVersion: v1
kind: PodTemplate
metadata:
  name: bookend-sidecar
  annotations: {config.kubernetes.io/local-config: "true"}
template:
  spec:
    initContainers:
      - name: bookend
        image: "registry.example.com/bookend:0.1.0"
        imagePullPolicy: IfNotPresent
        args: [sidecar]
        restartPolicy: Always
        env:
          - name: BOOKEND_PLAN
            value: "defaults:\n- object:\n    apiVersion: acme.io/v1\n    kind: Network\n    metadata:\n      name: default\n  warnOnDelete: true\nname: acme\nnamespace: acme-system\nteardown:\n  stages:\n  - name: operator\n    stop:\n    - names:\n      - acme-operator\n      resource: deployments.apps\n  - finalizers:\n    - acme.io/cleanup\n    name: networks\n    release:\n    - namespaces:\n      - '*'\n      resource: networks.acme.io\n  - delete:\n    - defaults: true\n    name: defaults\nversion: 1\n"
          - name: BOOKEND_RELEASE
            value: "acme"
          - name: BOOKEND_TERMINATION_LOG
            value: /dev/termination-log
          - name: BOOKEND_POD
            valueFrom: {fieldRef: {fieldPath: metadata.name}}
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          limits:
            memory: 128Mi
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: acme.acme-system.bookend.dev
  labels:
    app.kubernetes.io/component: warning
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - operations: [DELETE]
        apiGroups: ["acme.io"]
        apiVersions: ["*"]
        resources: ["networks"]
  matchConditions:
    - name: not-the-teardown
      expression: 'request.userInfo.username != "system:serviceaccount:acme-system:acme-bookend-teardown"'
  validations:
    - expression: "request.resource.group != \"acme.io\" || request.resource.resource != \"networks\" || oldObject.metadata.name != \"default\" || oldObject.metadata.namespace != \"acme-system\""
      message: "Network default is a default of the release acme, which may not work without it. The next upgrade creates it again."
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: acme.acme-system.bookend.dev
  labels:
    app.kubernetes.io/component: warning
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
spec:
  policyName: acme.acme-system.bookend.dev
  validationActions: [Warn]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: acme-bookend-prepare
  namespace: acme-system
  labels:
    app.kubernetes.io/component: prepare
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: prepare-access
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
    helm.sh/hook-weight: "0"
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: acme-bookend-teardown
  namespace: acme-system
  labels:
    app.kubernetes.io/component: teardown
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: teardown-access
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: acme-bookend-unfinished
  namespace: acme-system
  labels:
    app.kubernetes.io/component: install
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: unfinished
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "1000000"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: acme-bookend-witness
  namespace: acme-system
  labels:
    app.kubernetes.io/component: teardown
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: witness
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bookend:acme-system:acme:prepare
  labels:
    app.kubernetes.io/component: prepare
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: prepare-access
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
    helm.sh/hook-weight: "0"
rules:
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["clusterrolebindings"]
    resourceNames: ["bookend:acme-system:acme:handover"]
    verbs: ["create","get","patch"]
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["clusterroles"]
    resourceNames: ["bookend:acme-system:acme:handover"]
    verbs: ["create","delete","get","patch"]
  - apiGroups: ["apiextensions.k8s.io"]
    resources: ["customresourcedefinitions"]
    resourceNames: ["networks.acme.io"]
    verbs: ["create","get","list","patch"]
  - apiGroups: ["apiextensions.k8s.io"]
    resources: ["customresourcedefinitions/status"]
    resourceNames: ["networks.acme.io"]
    verbs: ["patch"]
  - apiGroups: ["acme.io"]
    resources: ["networks"]
    verbs: ["get","list","patch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bookend:acme-system:acme:teardown
  labels:
    app.kubernetes.io/component: teardown
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: teardown-access
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
rules:
  - apiGroups: ["apiextensions.k8s.io"]
    resources: ["customresourcedefinitions"]
    resourceNames: ["networks.acme.io"]
    verbs: ["get"]
  - apiGroups: ["acme.io"]
    resources: ["networks"]
    verbs: ["get","list","patch","watch"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bookend:acme-system:acme:prepare
  labels:
    app.kubernetes.io/component: prepare
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: prepare-access
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
    helm.sh/hook-weight: "0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: bookend:acme-system:acme:prepare
subjects:
  - kind: ServiceAccount
    name: "acme-bookend-prepare"
    namespace: acme-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bookend:acme-system:acme:teardown
  labels:
    app.kubernetes.io/component: teardown
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: teardown-access
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: bookend:acme-system:acme:teardown
subjects:
  - kind: ServiceAccount
    name: "acme-bookend-teardown"
    namespace: acme-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bookend:acme-system:acme:prepare
  namespace: acme-system
  labels:
    app.kubernetes.io/component: prepare
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: prepare-access
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
    helm.sh/hook-weight: "0"
rules:
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["acme-bookend-record"]
    verbs: ["create","delete","get","patch"]
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["acme-bookend-plan","acme-bookend-unfinished"]
    verbs: ["get"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create"]
  - apiGroups: ["batch"]
    resources: ["jobs"]
    resourceNames: ["acme-bookend-prepare","acme-bookend-rollback"]
    verbs: ["get"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bookend:acme-system:acme:teardown
  namespace: acme-system
  labels:
    app.kubernetes.io/component: teardown
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: teardown-access
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
rules:
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["acme-bookend-record"]
    verbs: ["create","delete","get","patch"]
  - apiGroups: [""]
    resources: ["configmaps"]
    resourceNames: ["acme-bookend-plan","acme-bookend-unfinished","acme-bookend-witness"]
    verbs: ["get"]
  - apiGroups: ["apps"]
    resources: ["daemonsets"]
    verbs: ["list"]
  - apiGroups: ["apps"]
    resources: ["deployments"]
    resourceNames: ["acme-operator"]
    verbs: ["get","watch"]
  - apiGroups: ["apps"]
    resources: ["deployments"]
    verbs: ["list"]
  - apiGroups: ["apps"]
    resources: ["deployments/scale"]
    resourceNames: ["acme-operator"]
    verbs: ["get","patch"]
  - apiGroups: [""]
    resources: ["events"]
    verbs: ["create"]
  - apiGroups: ["batch"]
    resources: ["jobs"]
    resourceNames: ["acme-bookend-install"]
    verbs: ["delete","get"]
  - apiGroups: ["batch"]
    resources: ["jobs"]
    resourceNames: ["acme-bookend-teardown"]
    verbs: ["get"]
  - apiGroups: ["acme.io"]
    resources: ["networks"]
    resourceNames: ["default"]
    verbs: ["delete"]
  - apiGroups: [""]
    resources: ["pods"]
    verbs: ["list","watch"]
  - apiGroups: [""]
    resources: ["serviceaccounts"]
    resourceNames: ["acme-bookend-install"]
    verbs: ["get"]
  - apiGroups: ["apps"]
    resources: ["statefulsets"]
    verbs: ["list"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bookend:acme-system:acme:prepare
  namespace: acme-system
  labels:
    app.kubernetes.io/component: prepare
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: prepare-access
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
    helm.sh/hook-weight: "0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: bookend:acme-system:acme:prepare
subjects:
  - kind: ServiceAccount
    name: "acme-bookend-prepare"
    namespace: acme-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bookend:acme-system:acme:teardown
  namespace: acme-system
  labels:
    app.kubernetes.io/component: teardown
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
    bookend.dev/role: teardown-access
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: bookend:acme-system:acme:teardown
subjects:
  - kind: ServiceAccount
    name: "acme-bookend-teardown"
    namespace: acme-system
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
    helm.sh/hook-output-log-policy: hook-failed,hook-succeeded
    helm.sh/hook-weight: "1"
  labels:
    app.kubernetes.io/component: prepare
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
  name: acme-bookend-prepare
  namespace: acme-system
  finalizers: [foregroundDeletion]
spec:
  activeDeadlineSeconds: 285
  ttlSecondsAfterFinished: 86400
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: Ignore
        onExitCodes: {containerName: bookend, operator: In, values: [143]}
      - action: FailJob
        onExitCodes: {containerName: bookend, operator: In, values: [1, 2, 3, 4]}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: prepare
        app.kubernetes.io/name: bookend
        bookend.dev/plan: acme
        bookend.dev/plan-namespace: acme-system
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
    spec:
      restartPolicy: Never
      serviceAccountName: "acme-bookend-prepare"
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: bookend
          image: "registry.example.com/acme-crds:1.0.0"
          imagePullPolicy: IfNotPresent
          args: [prepare, "--crds=/crds", "--crds-version=bookend@0.1.0"]
          env:
            - name: BOOKEND_PLAN
              value: "defaults:\n- object:\n    apiVersion: acme.io/v1\n    kind: Network\n    metadata:\n      name: default\n  warnOnDelete: true\nname: acme\nnamespace: acme-system\nteardown:\n  stages:\n  - name: operator\n    stop:\n    - names:\n      - acme-operator\n      resource: deployments.apps\n  - finalizers:\n    - acme.io/cleanup\n    name: networks\n    release:\n    - namespaces:\n      - '*'\n      resource: networks.acme.io\n  - delete:\n    - defaults: true\n    name: defaults\nversion: 1\n"
            - name: BOOKEND_RELEASE
              value: "acme"
            - name: BOOKEND_TERMINATION_LOG
              value: /dev/termination-log
            - name: BOOKEND_JOB
              value: acme-bookend-prepare
            - name: BOOKEND_REVISION
              value: "1"
            - name: BOOKEND_HOOK_ACCOUNTS
              value: acme-bookend-prepare,acme-bookend-install,acme-bookend-teardown
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              cpu: 200m
              memory: 128Mi
            requests:
              cpu: 200m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    helm.sh/hook: pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
    helm.sh/hook-output-log-policy: hook-failed,hook-succeeded
    helm.sh/hook-weight: "1"
  labels:
    app.kubernetes.io/component: prepare
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
  name: acme-bookend-rollback
  namespace: acme-system
  finalizers: [foregroundDeletion]
spec:
  activeDeadlineSeconds: 285
  ttlSecondsAfterFinished: 86400
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: Ignore
        onExitCodes: {containerName: bookend, operator: In, values: [143]}
      - action: FailJob
        onExitCodes: {containerName: bookend, operator: In, values: [1, 2, 3, 4]}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: prepare
        app.kubernetes.io/name: bookend
        bookend.dev/plan: acme
        bookend.dev/plan-namespace: acme-system
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
    spec:
      restartPolicy: Never
      serviceAccountName: "acme-bookend-prepare"
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: bookend
          image: "registry.example.com/acme-crds:1.0.0"
          imagePullPolicy: IfNotPresent
          args: [prepare, "--crds=/crds", "--crds-version=bookend@0.1.0"]
          env:
            - name: BOOKEND_PLAN
              value: "defaults:\n- object:\n    apiVersion: acme.io/v1\n    kind: Network\n    metadata:\n      name: default\n  warnOnDelete: true\nname: acme\nnamespace: acme-system\nteardown:\n  stages:\n  - name: operator\n    stop:\n    - names:\n      - acme-operator\n      resource: deployments.apps\n  - finalizers:\n    - acme.io/cleanup\n    name: networks\n    release:\n    - namespaces:\n      - '*'\n      resource: networks.acme.io\n  - delete:\n    - defaults: true\n    name: defaults\nversion: 1\n"
            - name: BOOKEND_RELEASE
              value: "acme"
            - name: BOOKEND_TERMINATION_LOG
              value: /dev/termination-log
            - name: BOOKEND_JOB
              value: acme-bookend-rollback
            - name: BOOKEND_REVISION
              value: "1"
            - name: BOOKEND_HOOK_ACCOUNTS
              value: acme-bookend-prepare,acme-bookend-install,acme-bookend-teardown
            - name: BOOKEND_ROLLBACK
              value: "true"
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              cpu: 200m
              memory: 128Mi
            requests:
              cpu: 200m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed,hook-succeeded
  labels:
    app.kubernetes.io/component: install
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
  name: acme-bookend-install
  namespace: acme-system
  finalizers: [foregroundDeletion]
spec:
  suspend: false
  activeDeadlineSeconds: 285
  ttlSecondsAfterFinished: 86400
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: Ignore
        onExitCodes: {containerName: bookend, operator: In, values: [143]}
      - action: FailJob
        onExitCodes: {containerName: bookend, operator: In, values: [1, 2, 3, 4]}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: install
        app.kubernetes.io/name: bookend
        bookend.dev/plan: acme
        bookend.dev/plan-namespace: acme-system
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
    spec:
      restartPolicy: Never
      serviceAccountName: "acme-bookend-install"
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: bookend
          image: "registry.example.com/bookend:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [install]
          env:
            - name: BOOKEND_PLAN
              value: "defaults:\n- object:\n    apiVersion: acme.io/v1\n    kind: Network\n    metadata:\n      name: default\n  warnOnDelete: true\nname: acme\nnamespace: acme-system\nteardown:\n  stages:\n  - name: operator\n    stop:\n    - names:\n      - acme-operator\n      resource: deployments.apps\n  - finalizers:\n    - acme.io/cleanup\n    name: networks\n    release:\n    - namespaces:\n      - '*'\n      resource: networks.acme.io\n  - delete:\n    - defaults: true\n    name: defaults\nversion: 1\n"
            - name: BOOKEND_RELEASE
              value: "acme"
            - name: BOOKEND_TERMINATION_LOG
              value: /dev/termination-log
            - name: BOOKEND_JOB
              value: acme-bookend-install
            - name: BOOKEND_REVISION
              value: "1"
            - name: BOOKEND_HOOK_ACCOUNTS
              value: acme-bookend-prepare,acme-bookend-install,acme-bookend-teardown
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              cpu: 200m
              memory: 128Mi
            requests:
              cpu: 200m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed,hook-succeeded
    helm.sh/hook-weight: "1"
  labels:
    app.kubernetes.io/component: teardown
    app.kubernetes.io/instance: acme
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: bookend
    bookend.dev/plan: acme
    bookend.dev/plan-namespace: acme-system
  name: acme-bookend-teardown
  namespace: acme-system
  finalizers: [foregroundDeletion]
spec:
  activeDeadlineSeconds: 285
  ttlSecondsAfterFinished: 86400
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: Ignore
        onExitCodes: {containerName: bookend, operator: In, values: [143]}
      - action: FailJob
        onExitCodes: {containerName: bookend, operator: In, values: [1, 2, 3, 4]}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: teardown
        app.kubernetes.io/name: bookend
        bookend.dev/plan: acme
        bookend.dev/plan-namespace: acme-system
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
    spec:
      restartPolicy: Never
      serviceAccountName: "acme-bookend-teardown"
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: bookend
          image: "registry.example.com/bookend:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [teardown]
          env:
            - name: BOOKEND_PLAN
              value: "defaults:\n- object:\n    apiVersion: acme.io/v1\n    kind: Network\n    metadata:\n      name: default\n  warnOnDelete: true\nname: acme\nnamespace: acme-system\nteardown:\n  stages:\n  - name: operator\n    stop:\n    - names:\n      - acme-operator\n      resource: deployments.apps\n  - finalizers:\n    - acme.io/cleanup\n    name: networks\n    release:\n    - namespaces:\n      - '*'\n      resource: networks.acme.io\n  - delete:\n    - defaults: true\n    name: defaults\nversion: 1\n"
            - name: BOOKEND_RELEASE
              value: "acme"
            - name: BOOKEND_TERMINATION_LOG
              value: /dev/termination-log
            - name: BOOKEND_JOB
              value: acme-bookend-teardown
            - name: BOOKEND_INSTALL_JOBS
              value: acme-bookend-install
            - name: BOOKEND_AFTER_PREPARE
              value: acme-bookend-install
            - name: BOOKEND_REVISION
              value: "1"
            - name: BOOKEND_HOOK_ACCOUNTS
              value: acme-bookend-prepare,acme-bookend-install,acme-bookend-teardown
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              cpu: 200m
              memory: 128Mi
            requests:
              cpu: 200m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
