# GTC's pattern in ten seconds: a checkpoint every 13 steps that keeps the uplink busy for about 60%
# of the time and is four times the server's pool, with small diagnostics in between. As in GTC,
# the run ends five steps after the last checkpoint, so part of that drain is not hidden.
name: gtc-laptop
source: scaled down from Docan 2008, section 6.3.1
clients: 16
platform: laptop
workload:
  steps: 57
  compute: 160 ms
  jitter: 2%
  outputs:
    - {name: restart, size: 4 MB, every: 13}
    - {name: diagnostics, size: 20 kB, every: 4}
staging:
  servers: 1
  buffers: 64
  buffer_size: 250 kB
  client_buffer: 5 MB
  scheduler: priority
