# The uninstall deletes a Policy on purpose, while the operator can still clean up after it.
apiVersion: acme.io/v1
kind: Policy
metadata:
  name: strict
spec: {allow: false}
---
# A Network is a user's data, and stays.
apiVersion: acme.io/v1
kind: Network
metadata:
  name: backend
spec: {cidr: 10.0.0.0/24}
