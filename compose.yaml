# A receiver, a group of servers and their clients, each in containers of their own.
#
#   docker compose up                                       # leaves results/compose
#   docker compose up --scale server=3 --scale client=8
#   docker compose --profile shm up
#
# Each container waits as a node, and the conductor gives it the same command that `dartio emulate`
# would run. docs/reference/containers.md has the settings.
name: dartio

x-image: &image
  image: dartio-testbed
  pull_policy: never

x-node: &node
  <<: *image
  entrypoint: [python3, -m, dartio_testbed.emulation.node, serve]
  volumes: [shared:/shared]
  cap_drop: [ALL]
  healthcheck:
    test: [CMD, python3, -m, dartio_testbed.emulation.node, check]
    interval: 2s
    start_period: 60s

x-shm: &shm
  profiles: [shm]
  # The provider needs one /dev/shm, and reads a client's memory by its process id.
  ipc: service:receiver
  pid: service:receiver

x-once-healthy: &once-healthy
  condition: service_healthy
  required: false # the other profile's are not there

services:
  receiver:
    <<: *node
    command: [receiver, tcp]
    networks: [uplink]
    ipc: shareable
    shm_size: 16gb # a limit, not a reservation

  server:
    <<: *node
    profiles: [tcp]
    command: [server, tcp]
    scale: 2
    networks: [fabric, uplink]
    cap_add: [NET_ADMIN] # for tc

  client:
    <<: *node
    profiles: [tcp]
    command: [client, tcp]
    scale: 2
    networks: [fabric]

  server-shm:
    <<: [*node, *shm]
    command: [server, shm]
    scale: 2
    networks: [fabric, uplink]
    cap_add: [NET_ADMIN, SYS_PTRACE] # older engines forbid process_vm_readv without the second

  client-shm:
    <<: [*node, *shm]
    command: [client, shm]
    scale: 2
    networks: [fabric]

  conductor:
    <<: *image
    pull_policy: build
    build:
      context: .
      dockerfile: containers/Dockerfile
      args:
        BASE: ${DARTIO_BASE:-debian:12-slim}
    entrypoint: [python3, -P, -m, dartio_testbed.workflow.compose_job, coordinate]
    command: >-
      "${DARTIO_SCENARIO:-gtc-laptop}" --output "${DARTIO_OUTPUT:-results/compose}"
      ${DARTIO_OPTIONS:-}
    user: root # to write the result as the owner of this directory
    working_dir: /project
    volumes: [.:/project, shared:/shared]
    network_mode: none
    depends_on:
      receiver: {condition: service_healthy}
      server: *once-healthy
      client: *once-healthy
      server-shm: *once-healthy
      client-shm: *once-healthy

  # `up` ignores how containers exit, but fails if it cannot start this one.
  passed:
    <<: *image
    command: ["true"]
    network_mode: none
    depends_on:
      conductor: {condition: service_completed_successfully}

networks:
  fabric: {internal: true}
  uplink: {internal: true}

volumes:
  shared:
