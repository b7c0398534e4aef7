# Every part on one machine. docs/deployment.md says what to set.
name: counterfoil

# Each comes from your shell or from .env, and an empty one takes its default. Only the home folder
# and the database are fixed, since this file provides them.
x-settings: &settings
  COUNTERFOIL_BROKER_URL: ${COUNTERFOIL_BROKER_URL:-}
  COUNTERFOIL_URL: ${COUNTERFOIL_URL:-}
  COUNTERFOIL_LEASE_SECONDS: ${COUNTERFOIL_LEASE_SECONDS:-}
  COUNTERFOIL_HEARTBEAT_SECONDS: ${COUNTERFOIL_HEARTBEAT_SECONDS:-}
  COUNTERFOIL_RATE_LIMIT: ${COUNTERFOIL_RATE_LIMIT:-}
  COUNTERFOIL_LOG_FORMAT: ${COUNTERFOIL_LOG_FORMAT:-json}
  COUNTERFOIL_LOG_EXCEPTIONS: ${COUNTERFOIL_LOG_EXCEPTIONS:-}
  COUNTERFOIL_TRUSTED_PROXIES: ${COUNTERFOIL_TRUSTED_PROXIES:-}
  COUNTERFOIL_OIDC_ISSUER: ${COUNTERFOIL_OIDC_ISSUER:-}
  COUNTERFOIL_OIDC_CLIENT_ID: ${COUNTERFOIL_OIDC_CLIENT_ID:-}
  COUNTERFOIL_OIDC_CLIENT_SECRET: ${COUNTERFOIL_OIDC_CLIENT_SECRET:-}
  COUNTERFOIL_OIDC_GROUPS: ${COUNTERFOIL_OIDC_GROUPS:-}
  COUNTERFOIL_OIDC_GROUPS_CLAIM: ${COUNTERFOIL_OIDC_GROUPS_CLAIM:-}
  COUNTERFOIL_OIDC_SCOPES: ${COUNTERFOIL_OIDC_SCOPES:-}
  COUNTERFOIL_OIDC_NAME: ${COUNTERFOIL_OIDC_NAME:-}
  COUNTERFOIL_SMTP_URL: ${COUNTERFOIL_SMTP_URL:-}
  COUNTERFOIL_WEBHOOK_NETWORKS: ${COUNTERFOIL_WEBHOOK_NETWORKS:-}
  COUNTERFOIL_CHECKPOINT_FOLDER: ${COUNTERFOIL_CHECKPOINT_FOLDER:-}
  COUNTERFOIL_CHECKPOINT_URL: ${COUNTERFOIL_CHECKPOINT_URL:-}
  COUNTERFOIL_CHECKPOINT_SECRET: ${COUNTERFOIL_CHECKPOINT_SECRET:-}
  COUNTERFOIL_VERIFY_HOURS: ${COUNTERFOIL_VERIFY_HOURS:-}

x-part: &part
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  volumes: [home:/var/lib/counterfoil]
  # The OTEL_* variables, if you want traces.
  env_file:
    - &tracing {path: otel.env, required: false}
  environment:
    <<: *settings
    DATABASE_URL: postgresql://counterfoil_app@database/counterfoil
    PGPASSWORD: ${APP_PASSWORD:?Choose a password for the application's database role}
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  database:
    image: postgres:17
    restart: unless-stopped
    volumes: [database:/var/lib/postgresql/data]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the database's superuser}
      OWNER_PASSWORD: ${OWNER_PASSWORD:?Choose a password for the database's owner}
      APP_PASSWORD: ${APP_PASSWORD:?Choose a password for the application's database role}
    configs:
      - {source: roles, target: /docker-entrypoint-initdb.d/roles.sql}
    healthcheck:
      # Over TCP, which is closed until the roles have been made.
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 2s
      retries: 30

  migrate:
    <<: *part
    command: [migrate, --grant, counterfoil_app]
    restart: "no"
    environment:
      <<: *settings
      DATABASE_URL: postgresql://counterfoil_owner@database/counterfoil
      PGPASSWORD: ${OWNER_PASSWORD:?Choose a password for the database's owner}
    depends_on:
      database: {condition: service_healthy}

  web:
    <<: *part
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *part
    command: [worker, --app, "${APP:?Name the module that defines your agents}"]
    volumes:
      - home:/var/lib/counterfoil
      - ${AGENTS:?Name the folder that holds your agents}:/agents:ro
    # Your agents' own variables, such as a model provider's key. No other part is given them.
    env_file:
      - *tracing
      - {path: agents.env, required: false}
    # Longer than your longest tool's timeout, or a restart leaves that call in doubt.
    stop_grace_period: 90s

  watchdog:
    <<: *part
    command: [watchdog]

configs:
  roles:
    content: |
      \getenv owner OWNER_PASSWORD
      \getenv app APP_PASSWORD
      CREATE ROLE counterfoil_owner LOGIN PASSWORD :'owner';
      CREATE ROLE counterfoil_app LOGIN PASSWORD :'app';
      CREATE DATABASE counterfoil OWNER counterfoil_owner;

volumes:
  database:
  home:
