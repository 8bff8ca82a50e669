apiVersion: v2
name: image-sets
description: Image-set ConfigMaps, operator-wide and for each driver, that wake the drivers
version: 0.1.0
dependencies:
  - name: bookend
    version: 0.1.0
    repository: file://../../chart
