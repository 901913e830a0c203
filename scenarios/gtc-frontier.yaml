# Six hours of the GTC fusion code on 1,024 nodes of Frontier, with a rank on each GPU. Each rank
# saves its particles, and no such run was measured: 20 million ions and as many electrons, at
# 12 numbers of 4 bytes each, are assumed. So are the steps, the diagnostics and the failures.
name: gtc-frontier
source: assumed throughout; the pattern of output is that of Docan 2008, section 6.3.1
clients: 8192
clients_per_node: 8
platform: frontier
workload:
  steps: 2160
  compute: 10 s
  barrier: true
  outputs:
    - {name: restart, size: 1.92 GB, every: 130}
    - {name: diagnostics, size: 200 kB, every: 10}
failures: {mtbf: 8 h, recovery: 5 min}
staging:
  placement: local
  buffer_size: 64 MiB
  client_buffer: 2 GB
