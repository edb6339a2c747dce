"""Where `perflab` starts. Every MPI rank passes through `bind`, which cannot wait for Typer to load."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["bind"]:
        from perflab.cli.bind import bind

        sys.exit(bind(sys.argv[2:]))
    from perflab.cli.app import main as run_app

    run_app()
