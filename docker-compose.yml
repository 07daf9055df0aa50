# docker compose up --build --scale worker=3
x-covey: &covey
  build: .
  restart: unless-stopped
  depends_on:
    redis:
      condition: service_healthy

services:
  gateway:
    <<: *covey
    command: gateway
    ports:
      - "127.0.0.1:${COVEY_PORT:-8000}:8000"
    environment:
      COVEY_REDIS_URL: redis://redis:6379
      COVEY_API_KEYS: ${COVEY_API_KEYS:-}
      # Safe only while the port is published on loopback. Remove it when you publish wider.
      COVEY_ALLOW_KEYLESS: "true"
      COVEY_ALLOWED_HOSTS: gateway

  worker:
    <<: *covey
    command: worker
    environment:
      COVEY_REDIS_URL: redis://redis:6379
    healthcheck:
      disable: true # the image's check is the gateway's; /readyz covers the workers

  redis:
    image: redis:8
    restart: unless-stopped
    command: >
      redis-server --appendonly yes --appendfsync always --save "" --maxmemory-policy noeviction
      --auto-aof-rewrite-min-size 1gb --rdbcompression no
    volumes:
      - store:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 150

volumes:
  store:
