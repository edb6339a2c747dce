# yaml-language-server: $schema=schema.json
# waLBerla's overlap benchmark: 2 schemes × (1 + 2 strategies × 13 splits). Needs the `mpi` extra.
studies:
  overlap:
    kernel: stencil
    params: {cells: 128, steps: 10}
    derive: {ranks: "min(8, machine.cores)"}
    grid:
      - scheme: &schemes [packed, slices]
        strategy: [noOverlap]
      - scheme: *schemes
        strategy: [simpleOverlap, complexOverlap]
        inner_outer_split:
          [[1, 1, 1], [4, 1, 1], [8, 1, 1], [16, 1, 1], [32, 1, 1], [4, 4, 1], [8, 8, 1], [16, 16, 1], [32, 32, 1],
           [4, 4, 4], [8, 8, 8], [16, 16, 16], [32, 32, 32]]
    baseline: {strategy: noOverlap}
    figures: {heatmap: {x: inner_outer_split, y: strategy}}
    sampling: {min_launches: 3, max_launches: 8, precision: 3%}
