# Adds Evenkeel to a Debian-based Pulumi image. release/ must hold one version's Linux archive and its checksums file.
# For the Pulumi Kubernetes Operator, set PULUMI_IMAGE=pulumi/pulumi:latest-nonroot and RUNTIME_USER=1000.
ARG PULUMI_IMAGE=pulumi/pulumi:latest
FROM ${PULUMI_IMAGE}
ARG TARGETARCH
ARG RUNTIME_USER=root

USER root
RUN apt-get update && apt-get install --yes --no-install-recommends libatomic1 && rm -rf /var/lib/apt/lists/*

# A project that pins this archive finds it in the cache, and one that pins another downloads that. A project without a
# pin finds the plugin on PATH.
ENV EVENKEEL_CACHE_DIR=/opt/evenkeel
RUN --mount=type=bind,source=release,target=/release set -eu; \
    cd /release; \
    sha256sum --check --ignore-missing ./*-checksums.txt; \
    archive=$(echo pulumi-resource-kubernetes-v*-linux-"$TARGETARCH".tar.gz); \
    checksum=$(sha256sum "$archive"); \
    directory="$EVENKEEL_CACHE_DIR/${checksum%% *}"; \
    mkdir -p "$directory"; \
    tar -xzf "$archive" -C "$directory"; \
    ln -s "$directory/pulumi-resource-kubernetes" "$directory/bin/evenkeel" /usr/local/bin/; \
    chown "$RUNTIME_USER" "$EVENKEEL_CACHE_DIR"

USER ${RUNTIME_USER}
