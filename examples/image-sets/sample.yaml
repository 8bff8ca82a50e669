apiVersion: v1
kind: ConfigMap
metadata:
  name: block-images
data: {plugin: "plugin:1.1"}
---
apiVersion: csi.example.com/v1
kind: Driver
metadata:
  name: block
spec:
  imageSet: {name: block-images}
---
apiVersion: csi.example.com/v1
kind: Driver
metadata:
  name: file
spec: {}
