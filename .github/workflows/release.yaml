# Releases a tag. docs/releasing.md lists the repository's variables and its secret.
name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

concurrency: release-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  macos:
    runs-on: macos-15
    timeout-minutes: 45
    strategy:
      matrix:
        include:
          - {arch: amd64, target: x86_64-apple-darwin}
          - {arch: arm64, target: aarch64-apple-darwin}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      TARGET: ${{ matrix.target }}
      BINARY: bookend-darwin-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - run: cargo build --release --locked --bin bookend --target "$TARGET"
      - run: cp "target/$TARGET/release/bookend" "$BINARY"
      - if: matrix.arch == 'arm64'
        run: ./"$BINARY" --version
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.BINARY }}
          path: ${{ env.BINARY }}
          if-no-files-found: error

  release:
    needs: macos
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The scripts are written for Debian and root, and buildah makes mounts.
    container:
      image: rust:1.95-bookworm
      options: --privileged
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      REGISTRY_AUTH_FILE: /tmp/registry-auth.json
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - uses: actions/download-artifact@v5
        with: {pattern: bookend-darwin-*, merge-multiple: true, path: target/macos}
      - name: Prepare
        run: |
          git config --global --add safe.directory "$PWD"
          rustup target add aarch64-unknown-linux-gnu
          apt-get update
          apt-get install --yes --no-install-recommends skopeo
      - run: cargo test --locked
      - name: Log in to the registry
        if: vars.REGISTRY != ''
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          : "${REGISTRY_USER:?set this variable of the repository}" "${REGISTRY_PASSWORD:?set this secret of the repository}"
          skopeo login --username "$REGISTRY_USER" --password-stdin "${REGISTRY%%/*}" <<<"$REGISTRY_PASSWORD"
      - name: Build and push
        run: |
          home=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          scripts/release --tag "$GITHUB_REF_NAME" --binaries target/macos --home "$home" \
            --download-url "$home/releases/download/$GITHUB_REF_NAME" ${REGISTRY:+--registry "$REGISTRY"}
      # Also after a failed push, which scripts/release-push can finish from this folder.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: {name: dist, path: target/dist, overwrite: true}

  publish:
    needs: release
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with: {name: dist, path: dist}
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          flags=(--verify-tag --generate-notes)
          [[ $GITHUB_REF_NAME != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" dist/*
