image: localhost/acme-operator:test
# The API group of the operator's kinds. Releases in one cluster each need their own.
group: acme.io
# Left to Kubernetes unless set.
# replicas: 1
terminationGracePeriodSeconds: 30
# Stay unready until the default OperatorConfig exists. `--wait` then needs `bookend.install.alongside`.
needsDefault: false

webhook:
  # The webhook hangs up on every caller until this long after its first call.
  warmUpSeconds: 0

# The spec of the default OperatorConfig.
config:
  logLevel: 2

# These three are read by the plan below.
timeout: 4m
forceAfter: 60s
onShutdown: auto

bookend:
  image:
    repository: localhost/bookend
    tag: test
  sidecar:
    serviceAccountName: '{{ include "acme.name" . }}'
  plan: |
    install:
      timeout: {{ .Values.timeout }}

    certificates:
      - secret: {{ include "acme.secret" . }}
        service: {{ include "acme.name" . }}
        inject:
          - resource: validatingwebhookconfigurations.admissionregistration.k8s.io
            names: [{{ include "acme.clusterName" . }}]

    defaults:
      - object:
          apiVersion: {{ .Values.group }}/v1
          kind: OperatorConfig
          metadata: {name: default}
          spec: {{ toJson .Values.config }}
        waitFor: {condition: Ready}
        # The operator creates it too. Without this, teardown would leave the operator's copy.
        adopt: true

    teardown:
      timeout: {{ .Values.timeout }}
      stages:
        # The operator is still running, and does its own clean-up.
        - name: policies
          delete:
            - {resource: policies.{{ .Values.group }}, all: true}
          force: {after: {{ .Values.forceAfter }}, finalizers: [{{ .Values.group }}/cleanup]}
        # From here on, nothing puts back what the later stages remove.
        - name: operator
          stop:
            - {resource: deployments.apps, names: [{{ include "acme.name" . }}]}
        # The webhook went with the operator, and would fail every write below.
        - name: webhooks
          disarm:
            - resource: validatingwebhookconfigurations.admissionregistration.k8s.io
              names: [{{ include "acme.clusterName" . }}]
        # Users' networks stay. Policies are listed for the sidecar, which deletes nothing.
        - name: finalizers
          release:
            - {resource: networks.{{ .Values.group }}, namespaces: ["*"]}
            - {resource: policies.{{ .Values.group }}}
          finalizers: [{{ .Values.group }}/cleanup]
        - name: defaults
          delete:
            - {defaults: true}
        # What the operator made, and Helm knows nothing about.
        - name: leftovers
          delete:
            - resource: validatingwebhookconfigurations.admissionregistration.k8s.io
              names: [{{ include "acme.clusterName" . }}]
            - {resource: configmaps, labels: { {{- .Values.group }}/rendered: "true"}}

    sidecar:
      onShutdown: {when: {{ .Values.onShutdown }}, stages: [webhooks, finalizers]}
