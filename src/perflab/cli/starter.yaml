# yaml-language-server: $schema=.perflab.schema.json
# `perflab run` on this file writes results/report.html. Edit it and run again: only what changed is measured.
studies:
  sorting:
    # Put your own program here. Each {name} is filled in from the grid; {python} is the lab's interpreter.
    # For Python code, `function: file.py:name` times just the call.
    command: >-
      {python} -c "import random; random.seed(0);
      print('first', sorted([random.random() for _ in range({size})], reverse={reverse})[0])"
    # build: gcc -O2 -fopenmp solver.c -o {exe}    # and then `command: "{exe} {size}"`

    grid:                        # every combination is a point
      size: [50000, 100000]
      reverse: [False, True]
      # threads: auto            # pins, sets OMP_NUM_THREADS, and gives speed-up and efficiency
    baseline: {reverse: False}   # each point gets a ratio and a verdict against this one

    metrics:                     # wall_time, cpu_time and max_rss come without asking
      items: {work: size, unit: items/s}
      # time: {regex: 'time=(\S+)', unit: s}

    check: {regex: 'first (\S+)'}   # add `expected: 42`, or `same_across: [threads]`

    sampling: {min_launches: 6, max_launches: 12, precision: 5%, budget: 1m}
