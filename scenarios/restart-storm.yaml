# After a crash, 65,536 ranks on 8,192 nodes all read their 1 GB checkpoint back at once. The 64
# uplinks could carry 640 GB/s, so it is the file system that decides when the first step begins.
name: restart-storm
clients: 65536
clients_per_node: 8
platform:
  node_bandwidth: 25 GB/s
  latency: 2 us
  copy_rate: 10 GB/s
  uplink: 10 GB/s
  destination: {bandwidth: 400 GB/s, read_bandwidth: 500 GB/s, sync: 5 ms}
  local_server:
    cpu_rate: 12 GB/s
    cpu_rate_cached: 2 GB/s
    cpu_per_block: 25 us
    cpu_per_sync: 110 us
    cpu_per_file: 2 ms
  sources:
    topology: assumed
    node_bandwidth: assumed; one NIC of 200 Gb/s
    latency: assumed
    copy_rate: assumed; one core's copy, with its checksum
    uplink: assumed; one file system client
    destination: assumed
    local_server: assumed as on the platform laptop
workload:
  restart: checkpoint
  steps: 70    # one checkpoint, and time to drain it
  compute: 30 s
  outputs:
    - {name: checkpoint, size: 1 GB, every: 60}
staging:
  servers: 64
  buffers: 64
  buffer_size: 8 MiB
  client_buffer: 1 GB
