# `docker compose up` runs the worker and the web server; `--profile relay` adds Redis and the
# relay. docs/deployment.md lists the variables.

x-soda: &soda
  build: .
  restart: unless-stopped
  user: "${SODA_UID:?set it to the output of id -u}:${SODA_GID:?set it to the output of id -g}"
  # Writers note the process id of a running git, for whichever writer follows them to wait for.
  pid: host
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 130s # Longer than git's time limit.
  # At their host paths, since a command carries the path of the checkout that it came from.
  # Worktrees are in the first by default, and any other worktree_root must be in one of the two.
  volumes:
    - type: bind
      source: &home "${SODA_HOME:-${HOME}/.soda}"
      target: *home
      bind: {create_host_path: false} # Docker would make it root's.
    - type: bind
      source: &repos "${SODA_REPOS:?set it to the folder that holds your repositories}"
      target: *repos
      bind: {create_host_path: false}

x-environment: &environment
  HOME: /tmp
  SODA_HOME: *home

x-health: &health
  interval: 15s
  timeout: 10s
  retries: 3
  start_period: 15s

services:
  worker:
    <<: *soda
    command: [soda-state, worker]
    environment: *environment
    healthcheck:
      <<: *health
      test: [CMD, python, workers/health.py, worker]

  web:
    <<: *soda
    command:
      - soda-state
      - web
      - --host=0.0.0.0
      - --port=${SODA_WEB_PORT:-8765}
      - --allow-host=${SODA_WEB_HOST:-localhost}
    environment:
      <<: *environment
      SODA_WEB_TOKEN: ${SODA_WEB_TOKEN:-}
      SODA_WEB_INPUT_TOKEN: ${SODA_WEB_INPUT_TOKEN:-}
    ports: ["127.0.0.1:${SODA_WEB_PORT:-8765}:${SODA_WEB_PORT:-8765}"]
    healthcheck:
      <<: *health
      test: [CMD, python, workers/health.py, web, "${SODA_WEB_PORT:-8765}"]

  relay:
    <<: *soda
    profiles: [relay]
    command: [soda-state, relay]
    environment:
      <<: *environment
      SODA_BROKER_URL: redis://:${SODA_REDIS_PASSWORD:-}@redis:${SODA_REDIS_PORT:-6379}/0
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, workers/health.py, relay]

  redis:
    image: redis:7-alpine
    profiles: [relay]
    restart: unless-stopped
    user: redis
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Checked here, since compose would ask for a required variable even without this profile.
    # The settings come on standard input, which keeps the password out of the process list.
    command:
      - sh
      - -c
      - |
        case "$$REDISCLI_AUTH" in "" | *[!A-Za-z0-9_-]*)
          echo "Set SODA_REDIS_PASSWORD, in letters, digits, _ and -." >&2
          exit 1
        esac
        exec redis-server - <<END
        bind 0.0.0.0
        port ${SODA_REDIS_PORT:-6379}
        requirepass $$REDISCLI_AUTH
        appendonly yes
        appendfsync always
        maxmemory 1gb
        maxmemory-policy noeviction
        END
    environment:
      REDISCLI_AUTH: ${SODA_REDIS_PASSWORD:-}
    ports: ["127.0.0.1:${SODA_REDIS_PORT:-6379}:${SODA_REDIS_PORT:-6379}"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "redis-cli -p ${SODA_REDIS_PORT:-6379} ping | grep -q PONG"]

volumes:
  redis:
