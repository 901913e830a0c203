# AN EXTRAPOLATION: no such machine exists. Frontier's nodes and groups, about ten times over.
base: frontier
shape: 800x32x4
global_bandwidth: 100 GB/s
destination: {bandwidth: 48 TB/s, metadata_rate: 16200000, sync: 5 ms}
sources:
  shape: assumed; extrapolated to 800 of Frontier's groups
  global_bandwidth: assumed as on Frontier, which would take ten times the links from each group
  destination: assumed; extrapolated with Frontier's rates per node
