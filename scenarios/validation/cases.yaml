# What `snakemake validate` runs: under each launcher, a name and its changes to base.yaml.
# A case stays as it is when the model misses it. Find the missing cost instead.
local:
  half-load: {workload.compute: 500 ms, workload.steps: 7}
  below-knee: {workload.compute: 280 ms, workload.steps: 13}
  knee: {}
  above-knee: {workload.compute: 200 ms}
  double-priority: {workload.compute: 125 ms}
  double-fifo: {workload.compute: 125 ms, staging.scheduler: fifo}
  double-round-robin: {workload.compute: 125 ms, staging.scheduler: round-robin}
  staged-4-buffers: {workload.compute: 125 ms, staging.ack: staged, staging.buffers: 4}
  staged-256-buffers: {workload.compute: 125 ms, staging.ack: staged, staging.buffers: 256}
  one-buffer: {staging.buffers: 1, staging.scheduler: fifo}
  two-servers:
    {clients: 31, staging.servers: 2, workload.compute: 200 ms, staging.scheduler: round-robin}
  barrier:
    workload.barrier: true
    workload.jitter: 20%
    workload.compute: 100 ms
    workload.steps: 26
    workload.outputs:
      - {name: restart, size: 2 MB, every: 6}
      - {name: diagnostics, size: 20 kB, every: 2}

  # Here the uplink is not the only limit, so these test the calibrated costs.
  small-blocks: {workload.compute: 200 ms, staging.buffer_size: 16 KiB}
  small-files:
    workload.compute: 10 ms
    workload.steps: 200
    workload.outputs.restart.size: 20 kB
    staging.client_buffer: 20 kB
  round-trips:
    clients: 2
    workload.compute: 150 ms
    workload.outputs.restart.size: 3 MB
    staging.client_buffer: 250 kB
  fast-uplink:
    platform.uplink: 200 MB/s
    workload.steps: 12
    workload.outputs.restart.size: 4 MB
    staging.buffer_size: 1 MB
    staging.client_buffer: 4 MB

  # Local servers. With a spare core the ranks sleep, as in the cases above.
  local-above-knee:
    {staging.placement: local, staging.spare_cores: 1, clients_per_node: 16, workload.compute: 200 ms}
  local-four-nodes:
    staging.placement: local
    staging.spare_cores: 1
    clients: 14
    clients_per_node: 4
    platform.uplink: 16 MB/s
    workload.compute: 150 ms
    staging.ack: staged
    staging.buffers: 256

  # Without one they compute, on the cores of their server, so these test its processor time.
  local-shared-core:
    staging.placement: local
    clients: 1
    platform.uplink: 500 MB/s
    workload.steps: 30
    workload.compute: 100 ms
    workload.outputs.restart.size: 30 MB
    staging.client_buffer: 30 MB
  local-shared-direct:
    staging.placement: local
    clients: 1
    platform.uplink: 800 MB/s
    workload.steps: 40
    workload.compute: 70 ms
    workload.outputs.restart.size: 32 MiB
    staging.buffer_size: 1 MiB
    staging.client_buffer: 32 MiB
  local-shared-files:
    staging.placement: local
    clients: 1
    workload.steps: 150
    workload.compute: 20 ms
    workload.outputs:
      - {name: restart, size: 200 kB, every: 1}
      - {name: diagnostics, size: 20 kB, every: 1}
  local-shared-pair:
    staging.placement: local
    clients: 2
    clients_per_node: 2
    platform.uplink: 400 MB/s
    workload.barrier: true
    workload.outputs.restart.size: 30 MB
    staging.buffer_size: 1 MB
    staging.client_buffer: 30 MB

  direct-shared-uplink: {staging.placement: none, workload.jitter: 20%, workload.steps: 5}

  # No link limits these: the disk, the processor and the cost of each file do.
  unlimited-direct:
    {staging.placement: none, platform.uplink: 10 GB/s, workload.compute: 50 ms, workload.steps: 25}
  unlimited-small-files:
    platform.uplink: 10 GB/s
    workload.compute: 2 ms
    workload.steps: 200
    workload.outputs.restart.size: 4 kB
    staging.client_buffer: 4 KiB
  unlimited-local:
    staging.placement: local
    staging.spare_cores: 1
    clients_per_node: 16
    platform.uplink: 10 GB/s
    workload.compute: 20 ms
    workload.outputs.restart.size: 4 MiB
    staging.buffer_size: 1 MiB
    staging.client_buffer: 4 MiB
  unlimited-512-clients:
    clients: 512
    platform.uplink: 10 GB/s
    workload.steps: 7
    workload.outputs.restart.size: 20 kB
    staging.client_buffer: 20 kB

namespaces:
  tc-half-load: {workload.compute: 500 ms, workload.steps: 7, staging.scheduler: round-robin}
  tc-knee: {}
  tc-double-fifo: {workload.compute: 125 ms, staging.scheduler: fifo}
  tc-two-servers-staged:
    {staging.servers: 2, platform.uplink: 32 MB/s, workload.compute: 150 ms, staging.ack: staged}
  tc-local-two-nodes:
    staging.placement: local
    staging.spare_cores: 1
    clients_per_node: 8
    platform.uplink: 32 MB/s
    workload.compute: 200 ms

# Each call on the destination takes 10 ms longer, and the calibration is made under that too.
slow-storage:
  slow-staged:
    platform.uplink: 10 GB/s
    workload.compute: 20 ms
    workload.steps: 10
    workload.outputs.restart.size: 100 kB
    staging.client_buffer: 100 kB
  slow-local:
    platform.uplink: 10 GB/s
    workload.compute: 20 ms
    workload.steps: 10
    workload.outputs.restart.size: 100 kB
    staging.client_buffer: 100 kB
    staging.placement: local
    staging.spare_cores: 1
    clients_per_node: 16
  slow-direct:
    platform.uplink: 10 GB/s
    workload.compute: 100 ms
    workload.outputs.restart.size: 100 kB
    staging.placement: none
