# The IBM AC922 system at Oak Ridge, writing to its Spectrum Scale file system.
topology: fat-tree
shape: 16x16x18
real_nodes: 4608
node_bandwidth: 23 GB/s
latency: 2 us
copy_rate: 10 GB/s
uplink: 10 GB/s
destination: {bandwidth: 2.5 TB/s, sync: 5 ms}
local_server:
  cpu_rate: 12 GB/s
  cpu_rate_cached: 2 GB/s
  cpu_per_block: 25 us
  cpu_per_sync: 110 us
  cpu_per_file: 2 ms
server_memory: 512 GB
sources:
  topology: OLCF's Summit User Guide (three levels, non-blocking)
  shape: assumed; it limits nothing in a non-blocking tree
  real_nodes: assumed; OLCF's Summit User Guide says about 4,600
  node_bandwidth: OLCF's Summit User Guide
  latency: assumed
  copy_rate: assumed; one core's copy, with its checksum
  uplink: assumed; one file system client
  destination: the bandwidth is the peak in OLCF's Summit User Guide; the sync is assumed
  local_server: assumed as on the platform laptop; this file system's client may well take more
  server_memory: OLCF's Summit User Guide (all of a node's DDR4)
