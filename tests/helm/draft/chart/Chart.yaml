# An operator with the habits of public ones. It has no pods, so that a test can act for it.
apiVersion: v2
name: BRAND-operator
version: 1.2.3  # This comment has to survive.
