# Distributed TD on FrozenLake with four agents, a container for each process:
#
#     docker compose up
#
# The live page is at http://127.0.0.1:8470/, and the results appear in ./results.
# To run afresh: docker compose down --volumes, and remove the results.
# For an experiment of your own: pushsa deploy mine.toml --to compose --out mine
name: pushsa

x-process: &process
  image: pushsa
  pull_policy: never
  depends_on:
    keys: {condition: service_completed_successfully}
  restart: "no"  # a process restarts itself, where that can help
  user: "0:0"  # only until --as-owner, as the caller's id there depends on the engine
  cap_drop: [ALL]
  cap_add: [SETUID, SETGID]
  security_opt: ["no-new-privileges:true", label=disable]

x-agent: &agent
  <<: *process
  image: pushsa-agent

services:
  keys:
    image: pushsa
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    user: "0:0"
    network_mode: none
    security_opt: [label=disable]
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
    command: [coordinator, /srv/cluster/coordinator.toml, --as-owner]
    volumes: ["coordinator:/srv/cluster:ro"]

  oracle:
    <<: *process
    command: [oracle, /srv/cluster/oracle.toml, --as-owner]
    volumes: ["oracle:/srv/cluster:ro"]

  collector:
    <<: *process
    command: [collector, /srv/cluster/collector.toml, --out, /srv/results, --serve, "0.0.0.0:8470", --as-owner]
    ports: ["127.0.0.1:8470:8470"]
    volumes: ["collector:/srv/cluster:ro", "./results:/srv/results"]

  agent-0:
    <<: *agent
    build: {context: .., dockerfile: deploy/Dockerfile, target: agent}
    pull_policy: build
    command: [/srv/cluster/agent-0.toml, --as-owner]
    volumes: ["agent-0:/srv/cluster:ro"]

  agent-1:
    <<: *agent
    command: [/srv/cluster/agent-1.toml, --as-owner]
    volumes: ["agent-1:/srv/cluster:ro"]

  agent-2:
    <<: *agent
    command: [/srv/cluster/agent-2.toml, --as-owner]
    volumes: ["agent-2:/srv/cluster:ro"]

  agent-3:
    <<: *agent
    command: [/srv/cluster/agent-3.toml, --as-owner]
    volumes: ["agent-3:/srv/cluster:ro"]

volumes:
  coordinator:
  oracle:
  collector:
  agent-0:
  agent-1:
  agent-2:
  agent-3:
