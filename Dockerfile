# From source, for one platform or both:
#   docker buildx build --platform linux/amd64,linux/arm64 --tag IMAGE .
# From a static binary at DIR/bookend, which takes the place of the first stage:
#   docker buildx build --build-context build=DIR --tag IMAGE .

# Cross-compiles, because an emulated rustc is many times slower.
FROM --platform=$BUILDPLATFORM docker.io/library/rust:1.95-bookworm AS build
ARG BUILDARCH
ARG TARGETARCH
RUN if [ "$TARGETARCH" != "$BUILDARCH" ]; then \
      apt-get update && apt-get install --yes --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
    fi
WORKDIR /src
COPY . .
RUN case "$TARGETARCH" in \
      amd64) cpu=x86_64 ;; \
      arm64) cpu=aarch64 ;; \
      *) echo "unsupported architecture: $TARGETARCH" >&2 && exit 1 ;; \
    esac && \
    rustup target add "$cpu-unknown-linux-gnu" && \
    RUSTFLAGS="-C target-feature=+crt-static -C linker=$cpu-linux-gnu-gcc" \
      cargo build --release --locked --target "$cpu-unknown-linux-gnu" && \
    cp "target/$cpu-unknown-linux-gnu/release/bookend" /bookend

FROM scratch
LABEL org.opencontainers.image.title="bookend" \
      org.opencontainers.image.description="A clean install and a clean uninstall for any Kubernetes operator" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /bookend /bookend
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/bookend"]
