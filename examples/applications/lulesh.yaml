# git clone https://github.com/LLNL/LULESH
studies:
  lulesh:
    build: make -C LULESH "CXX=g++ -DUSE_MPI=0"
    command: LULESH/lulesh2.0 -s 24 -i 200
    grid: {threads: auto}
    metrics:
      fom: {regex: 'FOM += +(\S+)', unit: z/s}
    check: {regex: 'Final Origin Energy = +(\S+)', same_across: threads}
