# One machine, with every process on loopback and a deliberately narrow uplink.
topology: star
node_bandwidth: 2 GB/s
latency: 50 us
copy_rate: 5 GB/s
uplink: 50 MB/s
destination: {sync: 2 ms}
local_server:
  cpu_rate: 12 GB/s
  cpu_rate_cached: 2 GB/s
  cpu_per_block: 25 us
  cpu_per_sync: 110 us
  cpu_per_file: 2 ms
sources:
  topology: assumed
  node_bandwidth: assumed; TCP on loopback
  latency: assumed
  copy_rate: assumed
  uplink: assumed; chosen so that gtc-laptop loads it as GTC loaded Jaguar's
  destination: assumed; a local SSD
  local_server: measured by dartio calibrate on an AMD EPYC with ext4, and rounded
