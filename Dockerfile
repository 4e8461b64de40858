ARG NODE_IMAGE=node:26-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /src
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts/build.js scripts/
COPY src src
RUN node scripts/build.js dist

FROM ${NODE_IMAGE}
WORKDIR /app
COPY --from=build /src/dist dist
COPY LICENSE ./
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8080 8081 9443
# glibc would keep a malloc arena for each of V8's threads.
ENV MALLOC_ARENA_MAX=1
# No shell or npm in between: SIGTERM must reach the daemon for it to release its Lease.
# The V8 flags bound the heap's growth and leave Maglev as the only optimising compiler.
ENTRYPOINT ["node", "--max-semi-space-size=4", "--heap-growing-percent=15", "--no-turbofan", "dist/main.js"]
