name: Release

on:
  push:
    tags: ['v[0-9]+.[0-9]+.[0-9]+']

permissions: {}

jobs:
  binary:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Build
        run: |
          if [[ $RUNNER_OS == Linux ]]; then
            # On an older Ubuntu, so that the binary also runs where the C library is older.
            toolchain=$(rustup run --install 1.95 rustc --print sysroot)
            docker run --rm --volume "$toolchain:/rust:ro" --volume "$PWD:/source" --workdir /source ubuntu:22.04 sh -ec '
              apt-get update && apt-get install --yes --no-install-recommends build-essential ca-certificates
              PATH=/rust/bin:$PATH cargo build --release --locked'
          else
            rustup run --install 1.95 cargo build --release --locked
          fi
          # The Action looks for the release of the version in Cargo.toml.
          test "$(target/release/carina-bot --version)" = "carina-bot ${GITHUB_REF_NAME#v}"
          mkdir assets
          cp target/release/carina-bot "assets/carina-bot-$(uname -s)-$(uname -m)"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: assets/

  image:
    needs: binary
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Build and push
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$(uname -m)
          docker build --tag "$image" .
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$image"

  publish:
    needs: [binary, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-x86_64" "$image-aarch64"
          sha256sum carina-bot-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes carina-bot-* SHA256SUMS
