import json

import jsonschema
import pytest
import yaml
from bench import ROOT

from perflab.cli.init import json_schema
from perflab.errors import LabError
from perflab.hardware.record import detect
from perflab.plan.planning import make_plan
from perflab.study.config import read_config


def points(bench, text=None):
    if text:
        bench.study(text)
    return make_plan(read_config(bench.config)[1][0], {"": detect()}).points


def test_commands_get_the_text_and_functions_the_yaml_12_type(bench):
    bench.write("f.py", "def f(x): pass")
    found = points(
        bench, "function: f.py:f\ngrid: {x: [3.10, 010, no, 1e6, '7', 1:30, 0x1F, true, ~, [a, 1]]}"
    )
    assert [p.values["x"] for p in found] == [
        "3.10",
        "010",
        "no",
        "1e6",
        "7",
        "1:30",
        "0x1F",
        "true",
        "~",
        ["a", "1"],
    ]
    assert [p.arguments["x"] for p in found] == [3.1, 10, "no", 1e6, "7", "1:30", 31, True, None, ["a", 1]]


@pytest.mark.parametrize(
    ("axis", "expected"),
    [("from: 1, to: 3", "1 2 3"), ("from: 64, to: 300, times: 2", "64 128 256"), ("from: 0.1, to: 0.3, step: 0.1", "0.1 0.2 0.3"), ("from: 4, to: 1, step: -3", "4 1"), ("from: 1e3, to: 1e3", "1000")],
)  # fmt: skip
def test_a_range_has_both_its_ends(bench, axis, expected):
    assert [
        p.values["n"] for p in points(bench, f"command: x {{n}}\ngrid: {{n: {{{axis}}}}}")
    ] == expected.split()


@pytest.mark.parametrize(
    ("axis", "message"),
    [("from: 3, to: 1", "never gets"), ("from: 0, to: 8, times: 2", "never gets"), ("from: 1, to: 1e9", "100,000"), ("from: a, to: 2", "must be a number"), ("from: 1, to: 9, stpe: 2", "step"), ("from: 1, step: 2", "`to`")],
)  # fmt: skip
def test_a_range_without_an_end_is_refused(bench, axis, message):
    with pytest.raises(LabError, match=message):
        points(bench, f"command: x {{n}}\ngrid: {{n: {{{axis}}}}}")


def test_a_union_has_each_point_once_and_params_fill_its_gaps(bench):
    found = points(bench, "command: x {a} {b}\nparams: {b: 9}\ngrid: [{a: [1, 2]}, {a: [2], b: [9, 3]}]")
    assert [p.labels for p in found] == [{"a": "1", "b": "9"}, {"a": "2", "b": "9"}, {"a": "2", "b": "3"}]


def test_derive_sees_the_machine_and_earlier_entries_and_where_guards_it(bench):
    text = "command: x {c} {m}\ngrid: {a: [0, 4]}\nderive: {b: 1e6 // a, c: b + 1, m: machine.cores}\nwhere: a > 0"
    (point,) = points(bench, text)
    assert (point.values["c"], point.values["m"]) == ("250001", str(detect()["cores"]))


def test_an_expression_can_name_a_label(bench):
    found = points(bench, "command: x {f}\ngrid: {f: {O2: [-O2], fast: [-O3, -g]}}\nwhere: f != 'O2'")
    assert [(p.labels["f"], p.values["f"]) for p in found] == [("fast", ["-O3", "-g"])]


def test_each_point_is_linked_to_its_fewest_threads_and_its_baseline(bench):
    found = points(bench, "command: x\ngrid: {v: [new, old], threads: [4, 2]}\nbaseline: {v: old}")
    place = {point.id: number for number, point in enumerate(found)}
    assert [(place[p.scaling_base], place[p.baseline]) for p in found] == [(1, 2), (1, 3), (3, 2), (3, 3)]


def test_a_baseline_may_lack_an_axis_of_the_other_grid(bench):
    found = points(bench, "command: x\ngrid: [{v: [old]}, {v: [new], tile: [8, 16]}]\nbaseline: {v: old}")
    assert [p.baseline for p in found] == [found[0].id] * 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(bench, encoding):
    clean = points(bench, "command: >-\n  x\n  {a}\ngrid:\n  a: [größe, 2]")
    bench.config.write_bytes(bench.config.read_text().replace("\n", "\r\n").encode(encoding))
    assert points(bench) == clean


BOMB = "\n".join(f"  a{k}: &a{k} [{', '.join([f'*a{k - 1}' if k else 'x'] * 9)}]" for k in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("command: x\ngird: {a: [1]}", "studies.s.gird: unknown key; did you mean grid?"),
        (
            "command: x\nsampling: {max_lunches: 3}",
            "sampling.max_lunches: unknown key; did you mean max_launches?",
        ),
        ("command: x\ngrid:\n  a: [1]\n  a: [2]", "line 6: duplicate key 'a'"),
        ("command: x {sise}\ngrid: {size: [1]}", "command: unknown placeholder {sise}; did you mean size?"),
        ("command: x {a}\ngrid: [{a: [1]}, {b: [1]}]", "one of the grids lacks it"),
        ("command: x {exe}", "it needs a `build:`"),
        ("command: {exe} 1", "put quotes round"),
        ("command: {exe}", "put quotes round"),
        ("command: x\ngrid: {a: []}", "grid.a: the axis is empty"),
        ("command: x\ngrid:\n  a:", "grid.a: the axis is empty"),
        ("command: x\ngrid: {median: [1]}", "grid.median: median is a column"),
        ("command: x\ngrid: {threads: [0]}", "grid.threads: 0 is not a count"),
        ("command: x\ngrid:\n  threads: 1, 2, 4", "grid.threads: 1, 2, 4 is not a count"),
        ("command: x\ngrid: {schedule: [dynamic,16]}", 'quote one with a chunk size: "dynamic,16"'),
        ("command: x\ngrid: {binding: [spred]}", "did you mean spread?"),
        ("command: x | y", "add `shell: true`"),
        ("command: x\xa0y", "no-break spaces"),
        ("command:\xa0x", "line 3 holds a no-break space"),
        ("command: x 'y", "No closing quotation"),
        ("command: x\nkernel: triad", "exactly one of"),
        (
            "kernel: stencil\nparams: {cels: 8}",
            "params.cels: stencil has no such parameter; did you mean cells?",
        ),
        ("kernel: triad\ngrid: {ranks: [2]}", "grid.ranks: triad has no such parameter"),
        ("function: nowhere.py:f", "nowhere.py: No such file"),
        ("command: x\nsources: [gone.c]", "gone.c matches no file"),
        ("command: x\ngrid: {a: [1]}\nbaseline: {a: 2}", "baseline.a: no point has the value 2"),
        ("command: x\nmetrics: {t: {regex: '('}}", "metrics.t.regex: '(' is not a regular expression"),
        ("command: x\nsampling: {precision: 2}", "2 is not a share such as 2%"),
        ("command: x\nsampling: {budget: soon}", "soon is not a duration"),
        ("command: x\nsampling: {min_launches: 9, max_launches: 3}", "max_launches only 3"),
        ("command: x\nderive: {a: 1 / 0}", "derive.a: 1 / 0: division by zero"),
        ("command: x\nwhere: 1 > 2", "false at every point"),
        ("command: x\nderive: {a: 9 ** 9 ** 9}", "too large"),
        ("command: x\nderive: {a: \"'x' * 10 ** 10\"}", "not a number"),
        ("command: x\nderive: {a: 'round(1, -10 ** 9)'}", "too large"),
        ("command: x\nderive: {a: \"open('f')\"}", "unknown function open"),
        ("command: x\nderive: {a: machine.__class__}", "only `machine` has attributes"),
        ("command: x\nderive: {a: '[k for k in [1]]'}", "not allowed"),
        (f"command: x\ngrid: {{{', '.join(f'a{k}: [1, 2]' for k in range(17))}}}", "131,072 points"),
        (f"command: x\nparams:\n{BOMB}", "more than 1,000,000 values"),
        ("command: x\nparams: &p {a: *p}", "no finished anchor"),
        ("command: " + "[" * 50, "nested more than"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_mistake_is_one_line_that_names_it(bench, text, message):
    with pytest.raises(LabError) as error:
        points(bench, text)
    assert message in str(error.value) and "study.yaml" in str(error.value) and "\n" not in str(error.value)


def test_one_bound_on_launches_moves_the_default_of_the_other(bench):
    bench.study("command: x\nsampling: {max_launches: 2, budget: 1h30m, precision: 0.5 %}")
    sampling = read_config(bench.config)[1][0].study.sampling
    assert (sampling.min_launches, sampling.budget, sampling.precision) == (2, 5400, 0.005)


def test_the_shipped_schema_is_current():
    assert json.loads((ROOT / "config/schema.json").read_text()) == json.loads(json_schema())


@pytest.mark.parametrize(
    "path",
    [*ROOT.glob("config/*.yaml"), *ROOT.glob("examples/*/study.yaml")],
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
@pytest.mark.slow
def test_shipped_configs_are_valid_for_the_lab_and_for_editors(path):
    assert all(make_plan(definition, {"": detect()}).points for definition in read_config(path)[1])
    document = yaml.safe_load(path.read_text().replace("1e-9", "1.0e-9"))  # PyYAML reads YAML 1.1
    jsonschema.validate(document, json.loads(json_schema()))
