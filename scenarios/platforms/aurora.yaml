# The HPE Cray EX at Argonne, writing to DAOS.
topology: dragonfly
shape: 166x32x2
real_nodes: 10624
node_bandwidth: 200 GB/s
link_bandwidth: 200 GB/s
global_bandwidth: 50 GB/s
latency: 2 us
copy_rate: 10 GB/s
uplink: 75 GB/s
destination: {bandwidth: 22.6 TB/s, read_bandwidth: 12.8 TB/s, metadata_rate: 296000000, sync: 1 ms}
local_server:
  cpu_rate: 12 GB/s
  cpu_rate_cached: 2 GB/s
  cpu_per_block: 25 us
  cpu_per_sync: 110 us
  cpu_per_file: 2 ms
spare_memory: 1024 GB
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
  uplink: >-
    fitted to IO500 submission 695, in which 300 nodes wrote 22.6 TB/s; one node alone may do more
  destination: >-
    fitted to IO500 submission 695; each of its 148 million creates a second counts as two calls;
    the sync is assumed
  local_server: assumed as on the platform laptop; this file system's client may well take more
  spare_memory: assumed; all of server_memory, so set what your application leaves
  server_memory: ALCF's Aurora Machine Overview (all of a node's DDR5)
