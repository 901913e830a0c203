# The IBM AC922 system at Oak Ridge, writing to its Spectrum Scale file system.
topology: fat-tree
shape: 16x16x18
real_nodes: 4608
node_bandwidth: 23 GB/s
latency: 2 us
copy_rate: 10 GB/s
uplink: 23 GB/s
destination: {bandwidth: 2.32 TB/s, read_bandwidth: 1.92 TB/s, metadata_rate: 6140000, sync: 5 ms}
local_server:
  cpu_rate: 12 GB/s
  cpu_rate_cached: 2 GB/s
  cpu_per_block: 25 us
  cpu_per_sync: 110 us
  cpu_per_file: 2 ms
spare_memory: 512 GB
server_memory: 512 GB
sources:
  topology: OLCF's Summit User Guide (three levels, non-blocking)
  shape: assumed; it limits nothing in a non-blocking tree
  real_nodes: assumed; OLCF's Summit User Guide says about 4,600
  node_bandwidth: OLCF's Summit User Guide
  latency: assumed
  copy_rate: assumed; one core's copy, with its checksum
  uplink: >-
    fitted to IO500 submission 92, in which 10 nodes of 16 processes wrote 234 GB/s
  destination: >-
    fitted to IO500 submission 18, with a file and a directory for each process; each of its 3.07
    million creates a second counts as two calls; the sync is assumed
  local_server: assumed as on the platform laptop; this file system's client may well take more
  spare_memory: assumed; all of server_memory, so set what your application leaves
  server_memory: OLCF's Summit User Guide (all of a node's DDR4)
