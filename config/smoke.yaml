# yaml-language-server: $schema=schema.json
# Every rule and both kernels in under a minute. Too small for its numbers to mean much.
studies:
  histogram:
    kernel: histogram
    params: {data: dense, rows: 50000}
    grid:
      variant: [baseline, tuned]
      threads: [1, 2]
    baseline: {variant: baseline}
    sampling: &few {min_launches: 3, max_launches: 3}

  stencil:
    kernel: stencil
    params: {cells: 32, steps: 8}
    grid:
      threads: [1, 2]
    sampling: *few
