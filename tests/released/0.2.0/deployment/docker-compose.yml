# Written by `crossfix init --deploy`. Put your own changes in docker-compose.override.yml.
x-hardened: &hardened
  user: "1883:1883"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  broker:
    <<: *hardened
    image: eclipse-mosquitto:2.0
    # Beside Mosquitto runs a loop that has it read the logins again when `crossfix enrol` changes them.
    command:
      - sh
      - -c
      - |
        logins() { cat /credentials/broker/passwords /credentials/broker/acl | md5sum; }
        seen=$$(logins)
        while sleep 1 && kill -0 $$$$ 2>&-; do
          now=$$(logins)
          [ "$$now" = "$$seen" ] || kill -HUP $$$$
          seen=$$now
        done &
        exec mosquitto -c /config/mosquitto.conf
    ports: ["8883:8883"]
    volumes:
      - ./mosquitto.conf:/config/mosquitto.conf:ro
      - ./credentials/broker:/credentials/broker:ro
    healthcheck:
      test: mosquitto_sub -h 127.0.0.1 -p 1883 -u reader -P "$$(cat /credentials/broker/reader-password)" -t health -E -W 3
      interval: 5s

  server:
    <<: *hardened
    # In the Crossfix folder: docker build --target server --tag crossfix-server .
    image: crossfix-server
    pull_policy: never
    command: [crossfix, serve, /site/site.toml]
    environment:
      CROSSFIX_MODEL: ""
      CROSSFIX_BROKER: mqtt://server@broker:1883?password_file=/credentials/server/server-password
      CROSSFIX_HOST: 0.0.0.0
      CROSSFIX_PORT: "8000"
      CROSSFIX_TOKEN_FILE: /credentials/server/token
      CROSSFIX_ADMIN_TOKEN_FILE: /credentials/server/admin-token
      CROSSFIX_HISTORY: /history/history.db
    ports: ["127.0.0.1:8000:8000"]
    tmpfs: [/tmp]
    volumes:
      - ./site:/site  # The editor saves here.
      - ./credentials/server:/credentials/server:ro
      - ./history:/history
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 5s
      start_period: 20s
    depends_on: [broker]
