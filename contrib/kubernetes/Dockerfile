# A worker's image. Build it from the root of the same Braid as the one that serves:
#   docker build --file contrib/kubernetes/Dockerfile --tag registry.example/braid-worker .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --no-default-features

FROM node:22-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git-lfs \
    && rm -rf /var/lib/apt/lists/*
# Install the agent program that your profile names, and whatever your project needs to build and test.
RUN npm install --global @agentclientprotocol/claude-agent-acp
COPY --from=build /source/target/release/braid /usr/local/bin/braid
USER 1000
