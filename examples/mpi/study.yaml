# Weak scaling of an MPI program: each rank gets the same work, however many there are.
studies:
  pi:
    build: mpicc -O2 pi.c -o {exe}
    command: "{exe} {intervals}"
    grid:
      ranks: auto
    derive: {intervals: 20000000 * ranks}
    scaling: weak
    metrics:
      time: {regex: 'time=(\S+)', unit: s}
    check: {regex: 'pi=(\S+)', expected: 3.14159265359, rtol: 1e-9}
    sampling: {budget: 5s}
