# git clone https://github.com/hpcg-benchmark/hpcg
studies:
  hpcg:
    shell: true
    build: cmake -S hpcg -B hpcg/build -DCMAKE_BUILD_TYPE=Release -DHPCG_ENABLE_OPENMP=ON && make -C hpcg/build
    command: "{here}/hpcg/build/xhpcg"
    files: {hpcg.dat: "A short run\n\n{side} {side} {side}\n0\n"}
    grid: {side: [32], threads: auto}
    metrics:
      rating: {regex: 'GFLOP/s rating of=(\S+)', file: HPCG-Benchmark*.txt, unit: GFLOP/s}
    check: {regex: 'HPCG result is VALID', file: HPCG-Benchmark*.txt}
