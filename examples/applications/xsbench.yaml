# git clone https://github.com/ANL-CESAR/XSBench
studies:
  xsbench:
    build: make -C XSBench/openmp-threading
    command: XSBench/openmp-threading/XSBench -s small -p 20000 -t {threads}
    exit_codes: [0, 1]  # it exits with 1 unless it knows the checksum, which it does only for its default size
    grid: {threads: auto}
    metrics:
      lookups: {regex: 'Lookups/s: +(\S+)', unit: 1/s}
    check: {regex: 'Verification checksum: (\d+)', same_across: threads}
