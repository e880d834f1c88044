# Graft on PostgreSQL, with TLS in front. docs/operating.md says how to start it.
name: graft

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  graft:
    <<: *confined
    build: { context: .., dockerfile: infra/Dockerfile }
    # With this, Docker's seccomp profile lets sandlock supervise a sandbox. Graft's user is not
    # root, so it does not hold the capability itself.
    cap_add: [SYS_PTRACE]
    init: true
    read_only: true
    tmpfs: [/tmp]
    volumes: ["home:/var/lib/graft"]
    env_file: [{ path: graft.env, required: false }]
    environment:
      GRAFT_DATABASE_URL: postgresql://graft@postgres/graft
      PGPASSWORD: &database-password ${POSTGRES_PASSWORD:?set it in infra/.env}
      GRAFT_PUBLIC_URL: https://${DOMAIN:-localhost}
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health')"]
      interval: 5s
      start_period: 60s
    stop_grace_period: 40s
    networks: [front, database]

  postgres:
    image: pgvector/pgvector:pg17
    restart: unless-stopped
    security_opt: ["no-new-privileges:true"]
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: graft
      POSTGRES_PASSWORD: *database-password
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, as the image's first, temporary server answers on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=graft]
      interval: 2s
      start_period: 60s
    networks: [database]

  caddy:
    <<: *confined
    image: caddy:2
    cap_add: [NET_BIND_SERVICE]
    ports: ["${LISTEN:-127.0.0.1}:80:80", "${LISTEN:-127.0.0.1}:443:443"]
    environment:
      DOMAIN: ${DOMAIN:-localhost}
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]
    networks: [front]

  prometheus:
    <<: *confined
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - metrics:/prometheus
    secrets: [metrics_token]
    networks: [front]

  tempo:
    <<: *confined
    profiles: [monitoring]
    image: grafana/tempo:2.8.1
    command: [-config.file=/etc/tempo.yaml]
    volumes: ["./monitoring/tempo.yaml:/etc/tempo.yaml:ro", "traces:/var/tempo"]
    networks: [front]

  grafana:
    <<: *confined
    profiles: [monitoring]
    image: grafana/grafana:11.3.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in infra/.env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./monitoring/datasources.yaml:/etc/grafana/provisioning/datasources/graft.yaml:ro
      - ./monitoring/dashboards.yaml:/etc/grafana/provisioning/dashboards/graft.yaml:ro
      - ./grafana:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    networks: [front]

secrets:
  metrics_token: { environment: METRICS_TOKEN }

networks:
  front:
  database: { internal: true }

volumes:
  home:
  database:
  certificates:
  metrics:
  traces:
  grafana:
