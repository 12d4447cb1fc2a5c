ARG BUILD_IMAGE=docker.io/library/rust:1.95-slim-trixie
ARG RUNTIME_IMAGE=docker.io/library/debian:trixie-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM ${RUNTIME_IMAGE}
# Debian drops a package's old version at each security fix, so pinning one would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /data --create-home --skel /dev/null --shell /usr/sbin/nologin carina
COPY --from=build /source/target/release/carina-bot /usr/local/bin/carina-bot

USER 10001
WORKDIR /data
ENV CARINA_LISTEN=0.0.0.0:8080 CARINA_DATA_DIR=/data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s \
    CMD ["sh", "-c", "curl --fail --silent --noproxy '*' \"http://127.0.0.1:${CARINA_LISTEN##*:}/healthz\""]
# Git leaves its housekeeping to detached processes, and tini reaps them.
ENTRYPOINT ["tini", "--", "carina-bot"]
CMD ["serve"]
