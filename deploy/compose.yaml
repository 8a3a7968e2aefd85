# replaystate on one machine, with its dashboard. Every port is published on loopback only.
name: replaystate

services:
  replaystate:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      REPLAYSTATE_DATABASE_URL: postgresql://postgres@/replaystate?host=/run/postgresql
      # The first start puts the root key and the first token in the data directory.
      REPLAYSTATE_DATA_DIR: /var/lib/replaystate
      REPLAYSTATE_KEYRING_FILE: ""
      REPLAYSTATE_ALLOW_PLAINTEXT: "true"
    ports:
      - 127.0.0.1:50051:50051
    volumes:
      - keys:/var/lib/replaystate
      - postgres-socket:/run/postgresql
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy

  # It has no network, and so needs no password: only the service shares its socket.
  postgres:
    image: postgres:17
    network_mode: none
    environment:
      POSTGRES_DB: replaystate
      POSTGRES_HOST_AUTH_METHOD: trust
      POSTGRES_INITDB_ARGS: --data-checksums
    volumes:
      - postgres:/var/lib/postgresql/data
      - postgres-socket:/run/postgresql
    healthcheck:
      # The temporary server that sets up a new database answers on the socket, but not on TCP.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 30
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - prometheus:/prometheus
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./helm/replaystate/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      # Anyone may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/replaystate.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./compose/datasources.yaml:/etc/grafana/provisioning/datasources/replaystate.yaml:ro
      - ./compose/dashboards.yaml:/etc/grafana/provisioning/dashboards/replaystate.yaml:ro
      - ./helm/replaystate/files/dashboard.json:/etc/dashboards/replaystate.json:ro
    restart: unless-stopped

volumes:
  keys:
  postgres:
  postgres-socket:
  prometheus:
