# docker compose up -d
# docker compose exec petasos petasos dashboard    (prints the link that connects a model and a bot)
name: petasos

services:
  petasos:
    build: ..
    restart: unless-stopped
    env_file:
      - path: .env
        required: false
    environment:
      # Inside the container only: the port below is published on the host's loopback.
      PETASOS_DASHBOARD_HOST: 0.0.0.0
    volumes:
      - data:/data
    # The sandbox needs no capability, and no change to the default seccomp profile.
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Totals for the gateway and all its commands.
    mem_limit: 2g
    pids_limit: 8192
    stop_grace_period: 30s
    logging:
      driver: local
    ports:
      - 127.0.0.1:8640:8640
      # Chats need no open port. For a proxy on the host, also set the listener's host as .env.example shows.
      # - 127.0.0.1:8443:8443

volumes:
  data:
