"""Where `perflab` starts. `bind`, which every MPI rank passes through, and `time` cannot wait for Typer to load."""

import gc
import sys


def main() -> None:
    if sys.argv[1:2] == ["bind"]:
        from perflab.cli.bind import bind

        sys.exit(bind(sys.argv[2:]))
    if sys.argv[1:2] == ["time"]:
        gc.set_threshold(200_000)  # imports make many objects and no garbage
        from perflab.cli.time.command import main as time

        sys.exit(time(sys.argv[2:]))
    from perflab.cli.app import main as run_app

    run_app()
