# Objects to render as they are.
objects: []

operator:
  # A Deployment RELEASE-CHART that only sleeps, with the sidecar, and with `replicas` left unset.
  enabled: false
  # Added to the Deployment's name.
  suffix: ""
  # A ConfigMap without which its pod cannot start.
  needs: ""

bookend:
  image: {repository: localhost/bookend, tag: test}
  sidecar:
    serviceAccountName: "{{ .Release.Name }}-{{ .Chart.Name }}"
