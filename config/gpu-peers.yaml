# yaml-language-server: $schema=schema.json
# Both kernels against their peers on a GPU. lbmpy needs CuPy; XGBoost needs its CUDA build, and PyTorch's profiler.
studies:
  gpu-stencil-peers:
    kernel: stencil
    params: {device: cuda}
    grid:
      variant: [tuned, lbmpy-aa, lbmpy-pull]
      cells: [64, 256]
      precision: [float64, float32, float16]
      gpu_block: [[64, 1, 1], [128, 1, 1], [256, 1, 1]]
    where: variant == "tuned" or precision != "float16"
    derive: {steps: "scaled_time_steps(cells, 512)"}
    baseline: {variant: tuned}
    sampling: &five {min_launches: 5, max_launches: 5, budget: 2h}

  gpu-histogram-peers:
    kernel: histogram
    params: {device: cuda}
    grid:
      - {variant: [tuned, xgboost], node_fraction: [1.0, 0.1], rows: [11000000], features: [28]}
      - {variant: [tuned, xgboost], node_fraction: [1.0, 0.1], rows: [2000000], features: [512]}
    baseline: {variant: tuned}
    sampling: *five
