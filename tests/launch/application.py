"""A stand-in for a scientific application, with the habits of real ones.

It reads a deck from its folder and a title from its standard input, consumes the deck, needs a mesh that has to be
made first, reports in a log file, in JSON and on the terminal, and exits with 3 when it has converged.
"""

import json
import os
import sys
from pathlib import Path

from mpi4py import MPI

world = MPI.COMM_WORLD
deck = dict(line.split("=") for line in Path("input/deck.in").read_text().split())
cells = int(deck["cells"])
assert Path("mesh.bin").read_text() == f"mesh of {cells}\n"
assert not Path("app.log").exists(), "the folder is not new"
Path(f"rank-{world.rank}.done").touch()
world.barrier()
if world.rank == 0:
    assert len([*Path().glob("rank-*.done")]) == world.size, "the ranks are in different folders"
    os.remove("input/deck.in")
    print(f"Title: {sys.stdin.readline().strip()}\nLookups/s: {cells * 1000 * world.size + 534:,}")
    Path("app.log").write_text(f"Energy 0.{cells}D+02\nPhase  ms\nHydro  {300 / world.size}\nHalo   100\n")
    Path("out.json").write_text(json.dumps({"solver": {"iterations": cells // 4, "residuals": [0.5, 0.125]}}))
sys.exit(3)
