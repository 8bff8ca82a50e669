apiVersion: v2
name: acme
description: An operator with finalizers, its own webhook and a default object, that uninstalls clean
version: 0.1.0
dependencies:
  - name: bookend
    version: 0.1.0
    repository: file://../../chart
