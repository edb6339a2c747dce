# yaml-language-server: $schema=schema.json
# waLBerla's sweep over block sizes, on the CPU: with temporal blocking, and one step at a time.
studies:
  block-sizes:
    kernel: stencil
    grid:
      cells: &cells [64, 128, 256, 384, [512, 512, 128]]
      threads: auto
      precision: [float64, float32]
    derive: {steps: "max(48, scaled_time_steps(cells, 200))"}
    figures: {heatmap: {x: cells, y: threads}}
    sampling: &sampling {min_launches: 3, max_launches: 8, precision: 3%}

  block-sizes-stepwise:
    kernel: stencil
    params: {strategy: kernelOnly}
    grid:
      cells: *cells
      threads: auto
      streaming: [aa, pull]
    derive: {steps: "max(4, scaled_time_steps(cells, 100))"}
    figures: {heatmap: {x: cells, y: threads}}
    sampling: *sampling
