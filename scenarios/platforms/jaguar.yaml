# The Cray XT3/XT4 at Oak Ridge in 2008, streaming to the Ewok cluster.
topology: torus    # no source gives its shape, so one is derived for the nodes of the run
real_nodes: 11700
node_bandwidth: 1.1 GB/s
latency: 5 us
copy_rate: 77 MB/s
uplink: 5.01 Gbps
destination: {bandwidth: 5 GB/s, direct: false}
local_server: {cpu_rate: 500 MB/s, cpu_per_block: 100 us, cpu_per_file: 2 ms}
sources:
  topology: Docan 2008, section 2.2; each link is assumed to be as fast as a node
  real_nodes: Docan 2008, section 2.2 (11,500 compute nodes and about 200 service nodes)
  local_server: assumed; no such server ran there, and its compute nodes could not reach Ewok
  node_bandwidth: assumed; the sustained rate of SeaStar 1.2 on Red Storm
  latency: assumed
  copy_rate: fitted to the I/O overhead of GTC on 1024 nodes in Docan 2008, section 6.3.1
  uplink: Docan 2008, section 6.3.1 (iperf from a service node)
  destination: Docan 2008, section 2.2 (all links to Ewok together, which start at service nodes)
