# yaml-language-server: $schema=schema.json
# waLBerla's single-GPU benchmark: 5 block sizes × 15 CUDA blocks. Needs the `cuda` extra; skipped without a GPU.
studies:
  single-gpu:
    kernel: stencil
    params: {device: cuda, strategy: kernelOnly}
    grid:
      cells: [64, 128, 256, 384, [512, 512, 128]]
      gpu_block:
        [[32, 1, 1], [64, 1, 1], [128, 1, 1], [256, 1, 1], [512, 1, 1], [32, 2, 1], [64, 2, 1], [128, 2, 1], [256, 2, 1],
         [32, 4, 1], [64, 4, 1], [128, 4, 1], [32, 8, 1], [64, 8, 1], [32, 16, 1]]
    derive: {steps: scaled_time_steps(cells)}
    figures: {heatmap: {x: gpu_block, y: cells}}
    sampling: {min_launches: 3, max_launches: 8, precision: 1%, budget: 30m}
