"""`perflab explain`: a profiled scaling study of one command line."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path

from perflab import lab
from perflab.analysis.tables import read_table
from perflab.analysis.writing import write_table
from perflab.cli.options import counts
from perflab.errors import LabError
from perflab.files import read_if_there
from perflab.lab.freshness import require_passed
from perflab.report.contents import update_figures
from perflab.report.page import write_report
from perflab.report.terminal import print_study
from perflab.store.layout import Results
from perflab.study import template
from perflab.study.config import config_of

_NAME = "explain"


def explain(command: list[str], threads: str, ranks: str, folder: Path) -> None:
    """The words are run as they are, except that {threads} and {ranks} stand for the counts."""
    given = {"ranks": ranks, "threads": threads or ("" if ranks else "auto")}
    grid = {axis: counts(f"--{axis}", text) for axis, text in given.items() if text}
    words = [template.escaped(word, grid) for word in command]
    study = {
        "command": words,
        "grid": grid,
        "profile": True,
        "sampling": {"max_launches": 12, "budget": "60s"},
    }
    (definition,) = config_of({"studies": {_NAME: study}}, source := "perflab explain")[1]
    results = Results(folder)
    if Path(other := read_if_there(results.plan(_NAME)).get("config", source)).name != source:
        raise LabError(f"{folder} holds a study named {_NAME} of {other}; name another folder with --results")
    table = replace(lab.run(definition, results), command=shlex.join(["perflab", *sys.argv[1:]]))
    write_table(table, results)
    print_study(table)
    tables = [read_table(results, name) for name in sorted(results.studies(), key=lambda name: name != _NAME)]
    write_report(results, tables, {t.name: update_figures(t, results, t.figures) for t in tables})
    print(f"\nFigures and tables: {results.report}")
    try:
        require_passed(results, [_NAME])
    except LabError as error:
        sys.exit(str(error))
