apiVersion: v2
name: networks
description: Users' objects of several kinds that outlive the operator, without its finalizer
version: 0.1.0
dependencies:
  - name: bookend
    version: 0.1.0
    repository: file://../../chart
