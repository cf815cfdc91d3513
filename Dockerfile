# For machines that cannot build Linux binaries themselves. With Rust on Linux, `make image` needs no base image.
FROM rust:1.95-bookworm AS source
ARG PROFILE=image
WORKDIR /source
COPY . .

# The mounts keep cargo's downloads and output, so a build after an edit compiles only what changed.
FROM source AS build
ARG TARGETARCH
RUN --mount=type=cache,id=podpath-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=podpath-target-$TARGETARCH,target=/source/target,sharing=locked \
    deploy/scripts/image-root /image

FROM source AS build-plugin
ARG TARGETARCH
RUN --mount=type=cache,id=podpath-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=podpath-target-$TARGETARCH,target=/source/target,sharing=locked \
    make release PROGRAMS=kubectl-podpath && strip -o /kubectl-podpath "target/$PROFILE/kubectl-podpath"

FROM scratch AS plugin
COPY --from=build-plugin /kubectl-podpath /

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 65532:65532
