# Put POSTGRES_PASSWORD (letters and digits) and the bot's own variables in .env, then: docker compose up -d
services:
  unbraid:
    build: .
    env_file: .env
    environment:
      UNBRAID_DATABASE_URL: postgresql://unbraid:${POSTGRES_PASSWORD:?}@postgres/unbraid
    ports:
      - 127.0.0.1:3000:3000
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 60s

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: unbraid
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, unbraid]
      interval: 5s
    restart: unless-stopped

volumes:
  database:
