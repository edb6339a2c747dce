"""One step at a time on a block with ghost layers, as waLBerla does it: any streaming, strategy and scheme."""
