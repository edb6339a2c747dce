import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflab.environment import Scrubber
from perflab.launch import output as module
from perflab.launch.numbers import captured, cut_number
from perflab.launch.output import Output


def fed(folder, *pieces):
    output = Output(Scrubber({}), folder)
    for piece in pieces:
        output.feed(piece)
    return output


@given(
    st.lists(st.sampled_from(["t=1", "t=23.5", "\n", " ", "ä", "x" * 90, "end\nt=4"]), max_size=120),
    st.sampled_from([r"t=([\d.]+)", r"^t=(\d+)", r"end\nt=(\d)", r"(\d+)$", r"\At=(\d)"]),
)
def test_searching_from_the_end_finds_the_last_match_of_the_whole_text(tmp_path, monkeypatch, words, regex):
    for name, value in {"_IN_MEMORY": 300, "_WINDOWS": (16, 64), "_BATCH": 200, "_OVERLAP": 104}.items():
        monkeypatch.setattr(module, name, value)
    text = "".join(word + " " * (word[0] == "t") for word in words)
    output = fed(tmp_path, *(text.encode()[k : k + 70] for k in range(0, len(text.encode()), 70)))
    found = output.last_match(regex, 10)
    assert (
        [found[1]] * bool(found) == re.findall(regex, text, re.MULTILINE)[-1:]
        if found
        else not re.search(regex, text, re.MULTILINE)
    )
    assert "".join(output.texts()) == text
    output.close()


def test_a_long_line_before_the_result_is_not_searched(tmp_path):
    assert fed(tmp_path, b"." * 2_000_000 + b"\n1.5 seconds\n").last_match(r"(\S+) seconds", 10)[1] == "1.5"


def test_a_regex_that_backtracks_without_end_fails_its_launch(bench):
    bench.write("log.txt", "a" * 100)
    bench.study("command: cat log.txt\nmetrics: {t: {regex: '(a+)+b'}}\nsampling: {timeout: 500ms}")
    assert "takes too long on this output" in bench.measure().reason[0]


def test_a_match_is_found_anywhere_in_a_flood_of_output(bench):
    bench.study(r"""
        shell: true
        command: yes | head -c 70000000; echo t=7; yes | head -c 10000000
        metrics: {t: {regex: 't=(\d+)'}}
        sampling: {max_launches: 1, warmup: 0}
    """)
    bench.measure()
    assert bench.summary("t")["median"][0] == 7


@pytest.mark.parametrize(
    ("regex", "text", "whole"),
    [
        (r"t=([\d.]+)", "t=9.5e-05", "9.5e-05"),
        (r"t=([\d.]+)", "t=0.12D+02", "0.12D+02"),
        (r"t=([\d.]+)", "t=1,234.5", "1,234.5"),
        (r"t=([\d.]+)", "t=1.234,5", "1.234,5"),
        (r"t=([\d.]+)", "t=1:30.5", "1:30.5"),
        (r"t=(\d+)", "t=12.5", "12.5"),
        (r"t=(\d+)", "t=0x1f", "0x1f"),
        (r"t=.*(\d+)", "t=123", "123"),
        (r"(\d+) ms", "12.5 ms", "12.5"),
        (r"([\d.]+) s", "took 9.5e-05 s", "9.5e-05"),
        (r"([\d.]+) s", "1,234.5 s", "1,234.5"),
        (r"([\d.]+) dB", "gain -3.5 dB", "-3.5"),
        (r"t=(\d+)", "t=12.", None),
        (r"t=(\d+)", "t=12, u=3", None),
        (r"t=([\d.]+)", "t=1.5,2.5", None),
        (r"t=([\d.]+)", "t=1.500,2.500", None),
        (r"t=([\d.]+)", "t=1.5days", None),
        (r"^solve,\d+,(\d+),", "solve,12,345,6", None),
        (r"(\d+) ms", "range 3-5 ms", None),
        (r"(\d+) ms", "solving...5 ms", None),
        (r"([\d.]+)s", "step4 0.5s", None),
    ],
)
def test_a_capture_that_starts_or_ends_inside_a_number_is_noticed(regex, text, whole):
    assert cut_number(re.search(regex, text)) == whole


@given(
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from(["{:g}", "{:.3e}", "{:,.2f}", "{!r}"]),
    st.sampled_from([r"=(\d+)", r"=([\d.]+)", r"([\d.]+) ", r"=(\S+)"]),
)
def test_a_number_is_read_whole_or_not_at_all(value, form, regex):
    match = re.search(regex, f"t={form.format(value)} s")
    assert not match or cut_number(match) or captured(match) == form.format(value)


@pytest.mark.parametrize(
    ("printed", "reason"),
    [
        ("9.5e-05", "takes only 9.5 of the number 9.5e-05"),
        ("1" + "0" * 308, "1e+308, which cannot be a measurement"),
    ],
)
def test_a_launch_with_such_a_number_fails_with_the_reason(bench, printed, reason):
    bench.study(f"command: echo t={printed}\nmetrics: {{t: {{regex: 't=([\\d.]+)'}}}}")
    assert reason in bench.measure().reason[0]


def test_a_check_may_leave_out_decimals_but_not_an_exponent(bench):
    bench.study(
        "command: echo {x}\ngrid: {x: [3.14159, 3.14e5]}\ncheck: {regex: '(\\d\\.\\d\\d)', expected: 3.14}"
    )
    assert [status == "failed" for status in bench.measure().status] == [False, True]
