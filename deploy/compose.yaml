# Distributed TD on FrozenLake with four agents, a container for each process:
#
#     docker compose up
#
# The results appear in ./results. To run afresh: docker compose down --volumes, and remove them.
# For an experiment of your own: pushsa deploy mine.toml --to compose --out mine
name: pushsa

x-process: &process
  image: pushsa
  pull_policy: never
  depends_on:
    keys: {condition: service_completed_successfully}
  restart: on-failure:3
  cap_drop: [ALL]

services:
  keys:
    image: pushsa
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    user: "0:0"
    network_mode: none
    entrypoint: [sh, /srv/make-keys.sh]
    volumes:
      - ./make-keys.sh:/srv/make-keys.sh:ro
      - ./results:/srv/results
      - coordinator:/srv/volumes/coordinator
      - oracle:/srv/volumes/oracle
      - collector:/srv/volumes/collector
      - agent-0:/srv/volumes/agent-0
      - agent-1:/srv/volumes/agent-1
      - agent-2:/srv/volumes/agent-2
      - agent-3:/srv/volumes/agent-3

  coordinator:
    <<: *process
    command: [coordinator, /srv/cluster/coordinator.toml]
    volumes: ["coordinator:/srv/cluster:ro"]

  oracle:
    <<: *process
    command: [oracle, /srv/cluster/oracle.toml]
    volumes: ["oracle:/srv/cluster:ro"]

  collector:
    <<: *process
    command: [collector, /srv/cluster/collector.toml, --out, /srv/results]
    volumes: ["collector:/srv/cluster:ro", "./results:/srv/results"]

  agent-0:
    <<: *process
    command: [agent, /srv/cluster/agent-0.toml]
    volumes: ["agent-0:/srv/cluster:ro"]

  agent-1:
    <<: *process
    command: [agent, /srv/cluster/agent-1.toml]
    volumes: ["agent-1:/srv/cluster:ro"]

  agent-2:
    <<: *process
    command: [agent, /srv/cluster/agent-2.toml]
    volumes: ["agent-2:/srv/cluster:ro"]

  agent-3:
    <<: *process
    command: [agent, /srv/cluster/agent-3.toml]
    volumes: ["agent-3:/srv/cluster:ro"]

volumes:
  coordinator:
  oracle:
  collector:
  agent-0:
  agent-1:
  agent-2:
  agent-3:
