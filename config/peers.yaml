# yaml-language-server: $schema=schema.json
# Both kernels against their peers, in the same rounds. Needs the `peers` extra and g++; takes half an hour.
# `make bench` runs it and prints the tables of docs/performance.md.
x-environment: &environment
  # The kernels ask for huge pages and keep their buffers. This gives the peers' malloc the same.
  GLIBC_TUNABLES: glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=1073741824

studies:
  histogram-peers:
    kernel: histogram
    env: *environment
    params: {root_index: true}
    grid:
      - variant: [tuned, xgboost, lightgbm-row, lightgbm-col, sklearn]
        data: [dense, wide, sparse]
        node_fraction: [1.0, 0.1, 0.01]
        threads: [1, 2]
      - variant: [tuned]
        root_index: [false]
        data: [dense, wide, sparse]
        node_fraction: [1.0]
        threads: [1, 2]
    baseline: {variant: tuned, root_index: true}
    sampling: {min_launches: 5, max_launches: 5, launch_time: 400ms, budget: 1h}

  stencil-peers:
    kernel: stencil
    env: *environment
    grid:
      - variant: [tuned]
        steps: [48, 1]
        cells: [128, 256]
        precision: [float64, float32]
        threads: [1, 2]
      # lbmpy takes one step at a time, so its rate does not depend on the steps in a call.
      - variant: [lbmpy-aa, lbmpy-esotwist, lbmpy-pull]
        steps: [8]
        cells: [128, 256]
        precision: [float64, float32]
        threads: [1, 2]
    baseline: {variant: tuned, steps: 48}
    sampling: {min_launches: 5, max_launches: 5, launch_time: 300ms, budget: 1h}
