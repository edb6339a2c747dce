# yaml-language-server: $schema=schema.json
# The default studies: `snakemake --cores 36`, or `make run`.
studies:
  histogram:
    kernel: histogram
    params: {data: dense}
    grid:
      variant: [baseline, tuned]
      schedule: [static, "dynamic,16", guided]
      threads: auto
    baseline: {variant: baseline}
    sampling: {max_launches: 15, precision: 3%, budget: 60s, launch_time: 100ms}

  stencil:
    kernel: stencil
    params: {steps: 32}
    grid:
      precision: [float64, float32]
      cells: [64, 96, 128]
      threads: auto
    baseline: {precision: float64}
    sampling: {max_launches: 15, precision: 3%, budget: 60s}
