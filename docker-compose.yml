# A playground: PostgreSQL, a task manager on the examples, and the monitor. Not for production: the password is public.
#
#   docker compose up --detach --wait
#   docker compose exec manager mq send --channel orders --share PS '{"id": 7}'
#   docker compose logs manager monitor     # the handlers' output, and the link that opens the monitor
#   docker compose --profile mysql up --detach --wait     # MariaDB too
#   make test-compose                       # the tests, on both servers

x-cbmq: &cbmq
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    postgresql:
      condition: service_healthy

x-url: &url postgresql://postgres:cbmq@postgresql/cbmq

services:
  postgresql:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_DB: cbmq
      POSTGRES_PASSWORD: cbmq
    ports:
      - 127.0.0.1:15432:5432
    volumes:
      - postgresql:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers on the socket and then stops.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      start_period: 60s

  manager:
    <<: *cbmq
    environment:
      MQ_URL: *url
    stop_grace_period: 30s  # running handlers get 25 s
    healthcheck:
      test: [CMD, taskmanager, status]
      interval: 10s
      start_period: 60s

  monitor:
    <<: *cbmq
    command: [taskmanager, monitor, --host, 0.0.0.0, --port, "8321"]
    environment:
      MQ_URL: *url
      MQ_MONITOR_TOKEN:  # the shell's, else one is generated and logged
    ports:
      - 127.0.0.1:8321:8321
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8321/healthz')"]
      interval: 10s
      start_period: 60s

  mariadb:
    image: mariadb:11.4
    profiles: [mysql]
    restart: unless-stopped
    environment:
      MARIADB_DATABASE: cbmq
      MARIADB_ROOT_PASSWORD: cbmq
    ports:
      - 127.0.0.1:13306:3306
    volumes:
      - mariadb:/var/lib/mysql
    healthcheck:
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
      interval: 2s
      start_period: 60s

volumes:
  mariadb:
  postgresql:
