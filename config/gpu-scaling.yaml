# yaml-language-server: $schema=schema.json
# waLBerla's overlap and weak-scaling benchmarks, with a rank on each GPU. Needs the `cuda` and `mpi` extras.
studies:
  gpu-overlap:
    kernel: stencil
    params: {device: cuda, cells: 256, steps: 100}
    derive: {ranks: "max(1, machine.gpus)"}
    grid:
      - scheme: &uniform [UniformGPUScheme_Baseline, UniformGPUScheme_Memcpy]
        strategy: [noOverlap]
      - scheme: *uniform
        strategy: [simpleOverlap, complexOverlap]
        inner_outer_split:
          [[1, 1, 1], [4, 1, 1], [8, 1, 1], [16, 1, 1], [32, 1, 1], [4, 4, 1], [8, 8, 1], [16, 16, 1], [32, 32, 1],
           [4, 4, 4], [8, 8, 8], [16, 16, 16], [32, 32, 32]]
    baseline: {strategy: noOverlap}
    figures: {heatmap: {x: inner_outer_split, y: strategy}}
    sampling: {min_launches: 3, max_launches: 8, budget: 1h}

  gpu-weak-scaling:
    kernel: stencil
    scaling: weak
    params: {device: cuda, cuda_aware_mpi: false}
    grid:
      ranks: [1, 2, 4, 8]
      scheme: [GPUPackInfo_Baseline, GPUPackInfo_Streams, UniformGPUScheme_Baseline, UniformGPUScheme_Memcpy]
      strategy: [noOverlap, simpleOverlap]
      decomposition: [xyz, yzx, zyx, yxz]
      memory_share: [0.8, 0.5, 0.05]
      case: [periodic, cavity]
    where: ranks <= max(1, machine.gpus) and (ranks > 1 or (strategy == "noOverlap" and decomposition == "xyz"))
    derive:
      cells: side_length_to_fill_memory(memory_share)
      steps: calculate_time_steps(5, 5000, cells)
    figures: {weak_scaling: {colour: scheme}}
    sampling: {min_launches: 3, max_launches: 5, precision: 3%, budget: 12h}
