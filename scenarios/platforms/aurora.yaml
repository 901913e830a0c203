# The HPE Cray EX at Argonne, writing to DAOS.
topology: dragonfly
shape: 166x32x2
real_nodes: 10624
node_bandwidth: 200 GB/s
link_bandwidth: 200 GB/s
global_bandwidth: 50 GB/s
latency: 2 us
copy_rate: 10 GB/s
uplink: 20 GB/s
destination: {bandwidth: 30 TB/s, sync: 1 ms}
local_server:
  cpu_rate: 12 GB/s
  cpu_rate_cached: 2 GB/s
  cpu_per_block: 25 us
  cpu_per_sync: 110 us
  cpu_per_file: 2 ms
server_memory: 1024 GB
sources:
  topology: ALCF's Aurora Machine Overview
  shape: 166 racks (ALCF's Aurora Machine Overview), each assumed to be a group of 32 switches
  real_nodes: ALCF's Aurora Machine Overview
  node_bandwidth: 8 NICs (ALCF's Aurora Machine Overview), assumed to give 25 GB/s each
  link_bandwidth: assumed; each of a node's NICs finds a link of its own
  global_bandwidth: assumed; 2 links
  latency: assumed
  copy_rate: assumed; one core's copy, with its checksum
  uplink: assumed; one DAOS client
  destination: the bandwidth is the peak in ALCF's DAOS overview; the sync is assumed
  local_server: assumed as on the platform laptop; this file system's client may well take more
  server_memory: ALCF's Aurora Machine Overview (all of a node's DDR5)
