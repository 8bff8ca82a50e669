FROM localhost/bookend:test
COPY crds /crds
