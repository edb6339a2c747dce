# yaml-language-server: $schema=schema.json
# waLBerla's weak scaling, with its blocks that fill 80%, 50% and 5% of the memory, here of one core's share.
# Needs the `mpi` extra, and takes hours. For several nodes, make `nodes` the axis and derive `ranks` from it.
studies:
  weak-scaling:
    kernel: stencil
    scaling: weak
    grid:
      ranks: auto
      scheme: [slices, packed, datatypes, deep]
      strategy: [noOverlap, simpleOverlap]
      decomposition: [xyz, yzx, zyx, yxz]
      memory_share: [0.8, 0.5, 0.05]
      case: [periodic, cavity]
    where: ranks > 1 or (strategy == "noOverlap" and decomposition == "xyz")
    derive:
      cells: side_length_to_fill_memory(memory_share, machine.memory / machine.cores)
      steps: calculate_time_steps(5, 200, cells)
    figures: {weak_scaling: {colour: scheme}}
    sampling: {min_launches: 3, max_launches: 5, precision: 3%, budget: 12h}
