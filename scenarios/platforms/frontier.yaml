# The HPE Cray EX at Oak Ridge, writing to the disk tier of the Orion file system.
topology: dragonfly
shape: 77x32x4
real_nodes: 9856
node_bandwidth: 100 GB/s
link_bandwidth: 100 GB/s
global_bandwidth: 100 GB/s
latency: 2 us
copy_rate: 10 GB/s
uplink: 23 GB/s
destination: {bandwidth: 4.6 TB/s, metadata_rate: 1560000, sync: 5 ms}
local_server:
  cpu_rate: 12 GB/s
  cpu_rate_cached: 2 GB/s
  cpu_per_block: 25 us
  cpu_per_sync: 110 us
  cpu_per_file: 2 ms
spare_memory: 512 GB
server_memory: 512 GB
sources:
  topology: second-hand, from glennklockwood.com/garden/systems/frontier
  shape: >-
    77 cabinets of 128 nodes (OLCF's Frontier User Guide); that each is a group of 32 switches is
    second-hand, from glennklockwood.com/garden/systems/frontier
  real_nodes: OLCF's Frontier User Guide
  node_bandwidth: OLCF's Frontier User Guide (4 NICs of 25 GB/s, here one link)
  link_bandwidth: assumed; each of a node's NICs finds a link of its own
  global_bandwidth: second-hand, from glennklockwood.com/garden/systems/frontier (4 x 200 Gb/s)
  latency: assumed
  copy_rate: assumed; one core's copy, with its checksum
  uplink: >-
    assumed as on Summit, which is about one of the four NICs
  destination: >-
    the bandwidth is a peak, second-hand from OLCF's documentation; the metadata rate is assumed, as
    two calls for each of the 781,000 creates a second of another large Lustre (IO500 submission
    691); the sync is assumed
  local_server: assumed as on the platform laptop; this file system's client may well take more
  spare_memory: assumed; all of server_memory, so set what your application leaves
  server_memory: OLCF's Frontier User Guide (all of a node's DDR4)
