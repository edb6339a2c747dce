# The histogram on real, skewed data: half of all pixels are black. Run convert.py first.
studies:
  fashion-mnist:
    kernel: histogram
    params: {data: images.npy}
    grid:
      variant: [baseline, tuned]
      node_fraction: [1.0, 0.1]
      threads: auto
    baseline: {variant: baseline}
    sampling: {budget: 10s, launch_time: 100ms}
