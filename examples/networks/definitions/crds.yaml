---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ethernetnetworks.net.example.com
spec:
  group: net.example.com
  scope: Namespaced
  names: {kind: EthernetNetwork, plural: ethernetnetworks}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bridgenetworks.net.example.com
spec:
  group: net.example.com
  scope: Namespaced
  names: {kind: BridgeNetwork, plural: bridgenetworks}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addresspools.net.example.com
spec:
  group: net.example.com
  scope: Cluster
  names: {kind: AddressPool, plural: addresspools}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
