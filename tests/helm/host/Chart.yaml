apiVersion: v2
name: host
description: A host chart for the tests, which bring the plan
version: 0.1.0
dependencies:
  - name: bookend
    version: 0.1.0
    repository: file://../../../chart
