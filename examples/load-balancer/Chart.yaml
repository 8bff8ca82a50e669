apiVersion: v2
name: load-balancer
description: LoadBalancer Services with DaemonSets in another namespace
version: 0.1.0
dependencies:
  - name: bookend
    version: 0.1.0
    repository: file://../../chart
