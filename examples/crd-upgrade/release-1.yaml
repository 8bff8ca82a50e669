# Serves and stores v1.
bookend:
  crds: {files: [definitions/1.yaml], version: 1.0.0}
