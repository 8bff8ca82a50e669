apiVersion: v2
name: crd-upgrade
description: Three releases that take a CRD from v1 to v2, and users' objects with it
version: 0.1.0
dependencies:
  - name: bookend
    version: 0.1.0
    repository: file://../../chart
