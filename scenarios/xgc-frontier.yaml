# Twelve hours of the XGC fusion code on 2,048 nodes of Frontier, with a rank on each GPU.
# Only the checkpoint's size has a source. The steps, the diagnostics and the failures are assumed.
name: xgc-frontier
source: 25 TB from 512 nodes, in issue 4621 of ornladios/ADIOS2 on GitHub; the rest is assumed
clients: 16384
clients_per_node: 8
platform: frontier
workload:
  steps: 720
  compute: 60 s
  barrier: true
  outputs:
    - {name: restart, size: 6.125 GB, every: 30}
    - {name: diagnostics, size: 1 MB, every: 1}
failures: {mtbf: 4 h, recovery: 5 min}
staging:
  servers: 32
  buffers: 128
  buffer_size: 256 MiB
  client_buffer: 6.2 GB
