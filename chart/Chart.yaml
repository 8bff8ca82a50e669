apiVersion: v2
name: bookend
description: A clean install and a clean uninstall for any Kubernetes operator
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [operator, finalizer, uninstall, hooks]
annotations:
  artifacthub.io/license: Apache-2.0
