FROM rust:1.95-slim-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin lagswarm && mkdir /results

# The C library and the system's certificate roots, with no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /source/target/release/lagswarm /usr/local/bin/lagswarm
COPY --from=build --chown=65532:65532 /results /results
USER 65532:65532
WORKDIR /results
ENTRYPOINT ["lagswarm"]
