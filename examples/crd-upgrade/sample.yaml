apiVersion: acme.io/v1
kind: Network
metadata:
  name: users
spec:
  cidr: 10.0.0.0/8
