# git clone https://github.com/UK-MAC/CloverLeaf_ref
studies:
  cloverleaf:
    build: make -C CloverLeaf_ref COMPILER=GNU
    command: "{here}/CloverLeaf_ref/clover_leaf"
    files: {clover.in: {template: cloverleaf.in}}
    grid: {cells: [400], ranks: auto}
    metrics:
      cell_time: {regex: 'Average time per cell +(\S+)', file: clover.out, unit: s}
      region:pdv: {regex: 'PdV +: +(\S+)', file: clover.out, unit: s}
      region:cells: {regex: 'Cell Advection +: +(\S+)', file: clover.out, unit: s}
      region:momentum: {regex: 'Momentum Advection +: +(\S+)', file: clover.out, unit: s}
    check: {regex: 'step: +60 (.*)', file: clover.out, same_across: ranks}
