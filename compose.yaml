# Two web and two worker containers behind nginx. docs/deployment.md says what to put in .env.
name: agentui

x-agentui: &agentui
  build: .
  env_file: .env
  environment:
    AGENTUI_URL: ${AGENTUI_URL:?set it in .env, such as https://agentui.example.com}
    AGENTUI_PROXIES: 172.30.80.0/24
    AGENTUI_LOG_FORMAT: json
    AGENTUI_WORKSPACE: /workspace
    DATABASE_URL: postgres://agentui:${POSTGRES_PASSWORD:?set it in .env}@postgres/agentui
    REDIS_URL: redis://redis
  volumes:
    - data:/data
    - ${AGENTUI_WORKSPACE:?set it in .env to the folder that plans work in}:/workspace
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }
  deploy: { replicas: 2 }
  restart: unless-stopped
  # Side effects under way get 20 seconds to end.
  stop_grace_period: 30s

services:
  web:
    <<: *agentui
    command: [serve, --only, web, --host, 0.0.0.0]

  worker:
    <<: *agentui
    command: [serve, --only, worker]
    # It has no port. /healthz on a web container covers it.
    healthcheck: { disable: true }

  proxy:
    image: nginx:stable
    ports: ["443:443"]
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
      - ${TLS_FOLDER:?set it in .env to the folder with fullchain.pem and privkey.pem}:/etc/nginx/tls:ro
    depends_on:
      # nginx looks the web containers up when it starts.
      web: { condition: service_healthy, restart: true }
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: agentui
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, agentui]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --save, ""]
    restart: unless-stopped

networks:
  default:
    ipam:
      config: [{ subnet: 172.30.80.0/24 }]

volumes:
  data:
  database:
