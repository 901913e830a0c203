# `snakemake validate` kills this job again and again, and counts the work that each life has saved.
# The restart and the commit lag each take 250 ms, a sixth of the mean time between failures.
clients: 16
platform: {base: laptop, uplink: 64 MB/s}
workload:
  restart: restart
  steps: 80    # more than the longest life has time for
  compute: 100 ms
  outputs:
    - {name: restart, size: 1 MB, every: 4}
failures: {mtbf: 1500 ms}
staging:
  buffers: 32
  buffer_size: 250 kB
  client_buffer: 1 MB
