# With the finalizers that a real operator would have added.
apiVersion: net.example.com/v1
kind: EthernetNetwork
metadata:
  name: fast
  finalizers: [net.example.com/attachment]
spec: {vlan: 10}
---
apiVersion: net.example.com/v1
kind: BridgeNetwork
metadata:
  name: shared
  finalizers: [net.example.com/attachment]
spec: {bridge: br0}
---
apiVersion: net.example.com/v1
kind: AddressPool
metadata:
  name: private
  finalizers: [net.example.com/pool]
spec: {cidr: 192.0.2.0/24}
