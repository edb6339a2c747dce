# A Python function with a set-up, a reset and a check.
studies:
  sorting:
    function: sorting.py:sort
    grid:
      size: [1000, 100000]
      kind: [stable, quicksort]
    baseline: {kind: stable}
    sampling: {budget: 5s}
