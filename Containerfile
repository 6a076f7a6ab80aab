# The `exla` command with its CPU plugin, and no Python. docs/production.md says how to run it.
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-pip
COPY . /source
RUN cargo install --locked --path /source/exla-cli --root /opt/exla
RUN EXLA_PLUGIN_DIR=/opt/exla/plugins /opt/exla/bin/exla plugin install cpu
# A plugin is installed for its owner alone.
RUN chmod -R u=rwX,go=rX /opt/exla

FROM debian:bookworm-slim
# For the hub, and for a shared cache behind HTTPS.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/exla /opt/exla
ENV PATH=/opt/exla/bin:$PATH EXLA_PLUGIN_DIR=/opt/exla/plugins EXLA_OFFLINE=1 EXLA_CACHE_DIR=/tmp/exla
ENV HF_HOME=/data
RUN install -d -o 65534 -g 65534 /data
USER 65534:65534
EXPOSE 8000
ENTRYPOINT ["exla"]
