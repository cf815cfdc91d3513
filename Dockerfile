# For machines that cannot build Linux binaries themselves. On Linux, `make image` needs no base image.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN scripts/image-root /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 65532:65532
