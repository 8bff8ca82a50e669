# From source, for one platform or both:
#   docker buildx build --platform linux/amd64,linux/arm64 --tag IMAGE .
# From a static binary at DIR/bookend, which takes the place of the first stage:
#   docker buildx build --build-context build=DIR --tag IMAGE .

# Cross-compiles, because an emulated rustc is many times slower.
FROM --platform=$BUILDPLATFORM docker.io/library/rust:1.95-bookworm AS build
RUN rustup target add x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu
WORKDIR /src
COPY . .
ARG TARGETARCH
RUN scripts/release-binary "linux-$TARGETARCH" /bookend

FROM scratch
LABEL org.opencontainers.image.title="bookend" \
      org.opencontainers.image.description="A clean install and a clean uninstall for any Kubernetes operator" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /bookend /bookend
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/bookend"]
