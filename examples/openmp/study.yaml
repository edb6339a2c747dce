# An OpenMP program, built with two sets of flags and run across thread counts and schedules.
studies:
  solver:
    build: gcc {flags} -fopenmp solver.c -o {exe}
    command: "{exe} {size} {steps}"
    params: {size: 1000, steps: 40}
    grid:
      flags: {O2: [-O2], fast: [-O3, -march=native]}
      threads: auto
      schedule: [static, "dynamic,16"]
    metrics:
      time: {regex: 'time=(\S+)', unit: s}
      updates: {work: size ** 2 * steps, unit: cells/s}
    check: {regex: 'checksum=(\S+)', same_across: [flags, threads, schedule], rtol: 1e-9}
    baseline: {flags: O2}
    sampling: {budget: 5s}
