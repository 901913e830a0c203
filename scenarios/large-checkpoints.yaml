# 16 TB every half hour, to a file system that takes it in 164 s. How much client buffer hides
# that? Ask `dartio tune`, and again with --set 'platform.spare_memory=1 GB'.
name: large-checkpoints
clients: 8192
clients_per_node: 8
platform:
  node_bandwidth: 25 GB/s
  latency: 2 us
  copy_rate: 10 GB/s
  uplink: 10 GB/s
  destination: {bandwidth: 100 GB/s, sync: 5 ms}
  local_server:
    cpu_rate: 12 GB/s
    cpu_rate_cached: 2 GB/s
    cpu_per_block: 25 us
    cpu_per_sync: 110 us
    cpu_per_file: 2 ms
  server_memory: 256 GB
  sources:
    topology: assumed
    node_bandwidth: assumed; one NIC of 200 Gb/s
    latency: assumed
    copy_rate: assumed; one core's copy, with its checksum
    uplink: assumed; one file system client
    destination: assumed
    local_server: assumed as on the platform laptop
    server_memory: assumed
workload:
  steps: 310    # five checkpoints, and time to drain the last
  compute: 30 s
  outputs:
    - {name: restart, size: 2 GB, every: 60}
staging:
  servers: 16
  buffers: 64
  buffer_size: 100 MB
  client_buffer: 2 GB
