# From the repository's root: docker build --file node/deploy/Dockerfile --tag filbert .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path node --features sql --config profile.release.lto=false --root /out

FROM debian:bookworm-slim
COPY --from=build /out/bin/filbert /usr/local/bin/
RUN install --directory --owner 5701 --group 5701 --mode 700 /data
USER 5701:5701
VOLUME /data
EXPOSE 5700 5701
# It starts once it is given --advertise, and credentials with TLS, or --insecure.
ENV FILBERT_LISTEN=0.0.0.0:5701 FILBERT_HTTP=0.0.0.0:5700 FILBERT_DATA_DIR=/data
ENTRYPOINT ["filbert"]
CMD ["serve"]
