"""`perflab explain`: a profiled scaling study of one command line."""

import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

from perflab import lab
from perflab.analysis.tables import read_table
from perflab.analysis.writing import write_table
from perflab.errors import LabError
from perflab.files import read_if_there
from perflab.lab.freshness import require_passed
from perflab.report.contents import update_figures
from perflab.report.page import write_report
from perflab.report.terminal import print_study
from perflab.store.layout import Results
from perflab.study.config import definitions_in

_NAME = "explain"


def _counts(option: str, text: str) -> list[str] | str:
    if text in ("auto", "all"):
        return text
    if not re.fullmatch(r" *0*[1-9][0-9]*( *, *0*[1-9][0-9]*)* *", text):
        raise LabError(f"{option}: {text!r} is not a list of counts such as 1,2,4")
    return [str(count) for count in sorted({*map(int, text.split(","))})]


def explain(command: list[str], threads: str, ranks: str, folder: Path) -> None:
    """The words are run as they are, except that {threads} and {ranks} stand for the counts."""
    given = {"ranks": ranks, "threads": threads or ("" if ranks else "auto")}
    grid = {axis: _counts(f"--{axis}", text) for axis, text in given.items() if text}
    words = [
        re.sub(r"(?<!\$)\{([^\W\d]\w*)\}", lambda m: m[0] if m[1] in grid else f"{{{m[0]}}}", w)
        for w in command
    ]
    study = {
        "command": words,
        "grid": grid,
        "profile": True,
        "sampling": {"max_launches": 12, "budget": "60s"},
    }
    (definition,) = definitions_in({"studies": {_NAME: study}}, source := Path("perflab explain"))[1]
    results = Results(folder)
    if Path(other := read_if_there(results.plan(_NAME)).get("config", source)).name != source.name:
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
