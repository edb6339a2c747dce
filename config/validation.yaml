# yaml-language-server: $schema=schema.json
# The stencil against theory and against Ghia, Ghia and Shin's cavity: see the figures validation and flow.
studies:
  validation:
    kernel: stencil
    params: {validate: true, collision: trt}
    grid:
      - case: [taylor_green, poiseuille]
        size: [16, 32, 64, 128]
      - case: [cavity]
        size: [32, 64, 128]
    derive: {cells: "[size, size, 1]"}
    sampling: {min_launches: 1, max_launches: 1}
