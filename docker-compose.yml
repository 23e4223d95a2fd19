# `docker compose up` runs the demo's room: Mosquitto, four simulated anchors and the server.
# `docker compose --profile scale up api` runs it with two fusion workers, PostgreSQL and an API of its own.
# For a real site, `crossfix init --deploy` writes a compose file.
name: crossfix

x-hardened: &hardened
  user: "1883:1883"
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-anchor: &anchor
  <<: *hardened
  build: { context: ., target: anchor }
  environment:
    CROSSFIX_MODEL: /site/bundle
    CROSSFIX_SOURCE: simulate
    CROSSFIX_TRUTH: "true"
    CROSSFIX_BROKER: mqtt://{anchor}@broker:1883?password_file=/credentials/anchors/{anchor}
    CROSSFIX_HEALTH_FILE: /tmp/connected
  volumes: ["anchor-credentials:/credentials/anchors:ro"]
  healthcheck:
    test: find /tmp/connected -newermt '-5 seconds' | grep -q .
    interval: 5s
    start_period: 20s
  depends_on:
    broker: { condition: service_healthy }

x-server-environment: &server-environment
  CROSSFIX_MODEL: /site/bundle
  CROSSFIX_BROKER: mqtt://server@broker:1883?password_file=/credentials/server/server-password
  CROSSFIX_HOST: 0.0.0.0
  CROSSFIX_PORT: "8000"
  CROSSFIX_TOKEN_FILE: /credentials/server/token
  CROSSFIX_ADMIN_TOKEN_FILE: /credentials/server/admin-token

x-server: &server
  <<: *hardened
  build: { context: ., target: server }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
    interval: 5s
    start_period: 20s

x-worker: &worker
  <<: *server
  profiles: [scale]
  environment:
    <<: *server-environment
    CROSSFIX_HISTORY: postgresql://crossfix@database:5432/postgres
    PGPASSFILE: /credentials/server/pgpass
  volumes: ["server-credentials:/credentials/server:ro"]
  depends_on:
    broker: { condition: service_healthy }
    database: { condition: service_healthy }

services:
  setup:
    <<: *hardened
    build: { context: ., target: anchor }
    restart: "no"
    command:
      - sh
      - -c
      - >-
        crossfix credentials /site/site.toml --out /credentials &&
        echo "Open the map at http://127.0.0.1:8000. For its token, run:
        docker compose exec server cat /credentials/server/token"
    volumes:
      - anchor-credentials:/credentials/anchors
      - broker-credentials:/credentials/broker
      - database-credentials:/credentials/database
      - server-credentials:/credentials/server

  broker:
    <<: *hardened
    image: eclipse-mosquitto:2.0
    command: [mosquitto, -c, /config/mosquitto.conf]
    volumes:
      - ./crossfix/ops/deployment/mosquitto.conf:/config/mosquitto.conf:ro
      - broker-credentials:/credentials/broker:ro
    healthcheck:
      test: mosquitto_sub -h 127.0.0.1 -p 1883 -u reader -P "$$(cat /credentials/broker/reader-password)" -t health -E -W 3
      interval: 2s
    depends_on:
      setup: { condition: service_completed_successfully }

  a1: { <<: *anchor, command: [crossfix, anchor, /site/site.toml, --id, a1] }
  a2: { <<: *anchor, command: [crossfix, anchor, /site/site.toml, --id, a2] }
  a3: { <<: *anchor, command: [crossfix, anchor, /site/site.toml, --id, a3] }
  a4: { <<: *anchor, command: [crossfix, anchor, /site/site.toml, --id, a4] }

  server:
    <<: *server
    command: [crossfix, serve, /site/site.toml, --history, /history/history.db]
    environment: *server-environment
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - server-credentials:/credentials/server:ro
      - history:/history
    depends_on:
      broker: { condition: service_healthy }

  database:
    <<: *hardened
    profiles: [scale]
    image: postgres:17
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    environment:
      POSTGRES_USER: crossfix
      POSTGRES_DB: postgres
      POSTGRES_PASSWORD_FILE: /credentials/database/password
      PGDATA: /var/lib/postgresql/data/crossfix
    volumes:
      - database-credentials:/credentials/database:ro
      - database:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U crossfix -d postgres
      interval: 2s
      start_period: 30s
    depends_on:
      setup: { condition: service_completed_successfully }

  worker-0: { <<: *worker, command: [crossfix, serve, /site/site.toml, --partitions, "0"] }
  worker-1: { <<: *worker, command: [crossfix, serve, /site/site.toml, --partitions, "1"] }

  # It takes the place of `server`, and its port.
  api:
    <<: *worker
    command: [crossfix, serve, /site/site.toml, --partitions, none]
    ports: ["127.0.0.1:8000:8000"]
    depends_on: [a1, a2, a3, a4, worker-0, worker-1]

volumes:
  anchor-credentials:
  broker-credentials:
  database-credentials:
  server-credentials:
  history:
  database:
