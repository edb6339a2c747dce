# yaml-language-server: $schema=schema.json
# Both kernels against their peers, in the same rounds. Needs the `peers` and `mpi` extras, g++, and the output of
# examples/fashion-mnist/convert.py; takes an hour.
# The published figures are of drawn inputs instead: see docs/performance.md.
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
        data: &data {dense: dense, wide: wide, sparse: sparse, fashion-mnist: ../examples/fashion-mnist/images.npy}
        node_fraction: [1.0, 0.1, 0.01, 0.001]
        threads: [1, 2]
      - variant: [tuned]
        root_index: [false]
        data: *data
        node_fraction: [1.0]
        threads: [1, 2]
    baseline: {variant: tuned, root_index: true}
    sampling: &five {min_launches: 5, max_launches: 5, launch_time: 200ms, budget: 1h}

  histogram-replay:
    kernel: histogram
    params: {data: sparse, workload: tree, batch: 1, subtraction: false}
    grid:
      - {variant: [baseline, tuned], threads: [1, 2]}
      - {variant: [tuned], threads: [1, 2], batch: [8]}
      - {variant: [tuned], threads: [1, 2], subtraction: [true]}
    baseline: {variant: baseline, batch: 1, subtraction: false}
    sampling: *five

  histogram-small-nodes:
    kernel: histogram
    grid:
      data: [dense, wide, sparse]
      node_fraction: [0.000001, 0.0001, 0.0003, 0.003]
      threads: [1, 2]
    sampling: {min_launches: 7, max_launches: 7, launch_time: 200ms}

  stencil-peers:
    kernel: stencil
    env: *environment
    params: {stencil: D3Q19, collision: srt, case: periodic}
    grid:
      - &boxes
        variant: [tuned, lbmpy-aa, lbmpy-esotwist]
        cells: [64, 128, 138, 256, 297]
        precision: [float64, float32]
        threads: [1, 2]
      - {<<: *boxes, cells: [64, 128], variant: [lbmpy-pull]}  # it moves more bytes, so only the caches could help it
      - {<<: *boxes, cells: [128], collision: [trt]}
      - {<<: *boxes, cells: [128], stencil: [D3Q27], collision: [srt, trt]}
      - {<<: *boxes, cells: [128], case: [cavity]}
    # lbmpy takes one step at a time, so its rate does not depend on the steps in a call.
    derive: {steps: "48 if variant == 'tuned' else 2 if cells > 200 else 8"}
    baseline: {variant: tuned}
    sampling: {min_launches: 3, max_launches: 3, launch_time: 300ms, budget: 1h}

  stencil-ranks:
    kernel: stencil
    grid:
      - {ranks: [1], threads: [2], box: [256]}
      - {ranks: [2], threads: [1], box: [256]}
    derive: {cells: "[box * 2 // ranks, box, box]"}
    baseline: {ranks: 1, threads: 2}
    sampling: *five
