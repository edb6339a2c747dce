# Two git revisions in the same rounds. Run ./make-history.sh first. A revision that moves is built again.
studies:
  revisions:
    shell: true
    build: git -C history show {revision}:primes.c | gcc -O2 -x c - -o {exe}
    command: "{exe}"
    grid:
      revision: {before: HEAD~1, after: HEAD}
    check: {regex: 'primes=(\d+)', expected: 2262}
    baseline: {revision: before}
    sampling: {budget: 5s}
