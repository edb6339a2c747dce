# yaml-language-server: $schema=schema.json
# Why XGBoost's histogram of 2018 got slower with more threads, which repairs are wrong, and what cures it.
x-tree: &tree {data: sparse, rows: 50000, workload: tree}
x-sampling: &sampling {min_launches: 5, max_launches: 12, precision: 3%, budget: 40s, launch_time: 100ms}

studies:
  # Most nodes of a tree are small, but every one zeroes and reduces a whole buffer for each thread.
  histogram-variants:
    kernel: histogram
    params: *tree
    grid:
      variant: [baseline, interchanged, partial_reduce, shared, atomic, tuned]
      threads: auto
    baseline: {variant: baseline}
    expect_wrong: threads > 1 and variant in ["partial_reduce", "shared"]
    sampling: *sampling

  # A race need not strike, so it is looked for. Accesses with a barrier between them are none.
  histogram-races:
    command: "{python} -m perflab races perflab.kernels.histogram.race_checks:{variant} || test $? = 1"
    shell: true
    grid: {variant: [baseline, atomic, shared]}
    metrics: {races: {regex: '(\d+) races? in'}}
    sampling: {min_launches: 1, max_launches: 1, warmup: 0}

  histogram-schedules:
    kernel: histogram
    params: {data: sparse, rows: 50000, node_fraction: 0.1}
    grid:
      variant: [baseline, tuned]
      schedule: [static, "static,16", dynamic, "dynamic,16", guided]
      threads: auto
    baseline: {schedule: static}
    sampling: *sampling

  histogram-tree:
    kernel: histogram
    params: {data: dense, rows: 500000, workload: tree, batch: 1, subtraction: false}
    grid:
      - {threads: auto, batch: [1, 16]}
      - {threads: auto, subtraction: [true]}
    baseline: {batch: 1, subtraction: false}
    sampling: *sampling

  histogram-nodes:
    kernel: histogram
    params: {data: dense, rows: 500000}
    grid:
      variant: [baseline, tuned, xgboost, lightgbm-row]
      node_fraction: [1.0, 0.1, 0.01, 0.001]
      threads: auto
    baseline: {variant: baseline}
    figures: {metric: {x: node_fraction}}
    sampling: {<<: *sampling, min_launches: 3}
