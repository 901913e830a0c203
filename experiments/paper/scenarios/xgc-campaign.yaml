# The README's figure. The steps and the failures are assumed.
name: XGC on 2,048 nodes of Frontier
clients: 16384
clients_per_node: 8
platform: frontier
workload:
  duration: 12 h
  compute: 60 s
  barrier: true
  outputs:
    - {name: restart, size_per_node: 49 GB, every: 30 min}
failures: {mtbf: 4 h, recovery: 5 min}
