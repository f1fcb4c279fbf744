FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin petasos \
    && cp target/release/petasos /petasos \
    && deploy/notices >/NOTICES

FROM debian:bookworm-slim
# The sandbox lets no command install system packages, so the agent's programs come with the image.
ARG EXTRA_PACKAGES=""
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates curl git jq procps python3 python3-venv tini tzdata unzip $EXTRA_PACKAGES \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10000 --user-group --create-home --shell /bin/bash petasos \
    && install -d -m 700 -o petasos -g petasos /data
COPY --from=build /petasos /usr/local/bin/petasos
COPY --from=build /source/LICENSE /NOTICES /usr/share/doc/petasos/

ENV PETASOS_HOME=/data LANG=C.UTF-8
# Numbers, so that Kubernetes can tell that this is not root.
USER 10000:10000
WORKDIR /home/petasos
VOLUME /data
HEALTHCHECK --interval=30s --timeout=15s --start-period=60s CMD ["petasos", "health"]
# tini reaps orphans. With -s it also does so where another init is process 1.
ENTRYPOINT ["tini", "-s", "--", "petasos"]
CMD ["gateway", "run"]
