apiVersion: v2
name: csi-driver
description: A ConfigMap that owns a DaemonSet, a CSIDriver and an OpenShift SCC
version: 0.1.0
dependencies:
  - name: bookend
    version: 0.1.0
    repository: file://../../chart
