# The CPU partition of the HPE Cray EX at NERSC, writing to its all-flash scratch file system.
topology: dragonfly
shape: 12x16x16
real_nodes: 3072
node_bandwidth: 25 GB/s
link_bandwidth: 100 GB/s
global_bandwidth: 100 GB/s
latency: 2 us
copy_rate: 10 GB/s
uplink: 23 GB/s
destination: {bandwidth: 6.6 TB/s, metadata_rate: 1560000, sync: 1 ms}
local_server:
  cpu_rate: 12 GB/s
  cpu_rate_cached: 2 GB/s
  cpu_per_block: 25 us
  cpu_per_sync: 110 us
  cpu_per_file: 2 ms
spare_memory: 512 GB
server_memory: 512 GB
sources:
  topology: NERSC's Perlmutter architecture page
  shape: NERSC's Perlmutter architecture page (a cabinet of 256 nodes is a group of 16 switches)
  real_nodes: NERSC's Perlmutter architecture page (CPU nodes)
  node_bandwidth: NERSC's Perlmutter architecture page (one NIC)
  link_bandwidth: NERSC's Perlmutter architecture page (4 links), assumed as fast as a NIC each
  global_bandwidth: assumed; 4 links
  latency: assumed
  copy_rate: assumed; one core's copy, with its checksum
  uplink: >-
    assumed as on Summit, whose node fills its network link
  destination: >-
    the bandwidth is from NERSC's Perlmutter architecture page; the metadata rate is assumed, as two
    calls for each of the 781,000 creates a second of another large Lustre (IO500 submission 691);
    the sync is assumed
  local_server: assumed as on the platform laptop; this file system's client may well take more
  spare_memory: assumed; all of server_memory, so set what your application leaves
  server_memory: NERSC's Perlmutter architecture page (all of a node's DDR4)
