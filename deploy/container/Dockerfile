# From the repository's root:
#   docker build -f deploy/container/Dockerfile -t netplace .
# For NCCL probes, give CUDA images that hold NCCL: a "devel" one as BUILD_IMAGE, and the matching
# "runtime" one as RUN_IMAGE. EFA and Google's gIB need their vendor's NCCL image as RUN_IMAGE.
ARG BUILD_IMAGE=debian:12-slim
ARG RUN_IMAGE=debian:12-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY tools/packages.txt tools/
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    $(sed -n 's/^build://p' tools/packages.txt)
COPY . .
RUN cmake -S . -B /build -G Ninja && cmake --build /build && cmake --install /build --prefix /opt/netplace

FROM ${RUN_IMAGE}
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    ca-certificates openssh-client libbearssl0 libcjson1 libcsv3 libcurl4 libglib2.0-0 libgomp1 \
    libmicrohttpd12 libpq5 libsqlite3-0 libssl3 libxml2 libyaml-0-2 libibverbs1 ibverbs-providers \
    && rm -rf /var/lib/apt/lists/* && useradd --uid 10001 --create-home netplace
COPY --from=build /opt/netplace /usr/local
USER 10001
ENTRYPOINT ["netplace"]
CMD ["--help"]
