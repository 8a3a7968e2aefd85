# From the repository's root: docker build -f deploy/Dockerfile -t replaystate:0.1.0 .
FROM python:3.11-slim-trixie AS base

FROM base AS build
WORKDIR /src
COPY README.md constraints.txt pyproject.toml ./
COPY service service
COPY storage storage
RUN python -m venv --without-pip /opt/replaystate \
    && pip --python /opt/replaystate/bin/python install --no-cache-dir -c constraints.txt .

FROM base
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin replaystate \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/replaystate
COPY --from=build /opt/replaystate /opt/replaystate
USER 10001:10001

# With a keyring file named, no root key is generated into a container that is later thrown away.
ENV PATH=/opt/replaystate/bin:$PATH \
    REPLAYSTATE_KEYRING_FILE=/etc/replaystate/keyring/keyring \
    REPLAYSTATE_LISTEN=0.0.0.0:50051 \
    REPLAYSTATE_HEALTH_LISTEN=127.0.0.1:50052 \
    REPLAYSTATE_METRICS_LISTEN=0.0.0.0:9464
EXPOSE 50051 9464

HEALTHCHECK --interval=10s --start-period=30s CMD ["python", "-c", "import grpc, os, sys; \
from grpc_health.v1 import health_pb2 as pb, health_pb2_grpc as rpc; \
health = rpc.HealthStub(grpc.insecure_channel(os.environ['REPLAYSTATE_HEALTH_LISTEN'])); \
reply = health.Check(pb.HealthCheckRequest(), timeout=5); sys.exit(reply.status != reply.SERVING)"]

ENTRYPOINT ["replaystate"]
CMD ["serve"]
