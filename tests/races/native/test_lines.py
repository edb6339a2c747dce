"""What is read from source lines alone: the names of accesses, comments that accept a race, and directives."""

import pytest

from perflab.races.findings import READ, WRITE, Site
from perflab.races.native.acceptance import is_accepted
from perflab.races.native.directives import notable
from perflab.races.native.naming import name_accesses
from perflab.races.native.symbols import Frame

ACCEPT = "perflab: accept race on"


@pytest.mark.parametrize(
    ("write", "other", "verb", "expected"),
    [
        ("x = 1; y ^= 2;", "z = x + ^y;", READ, ("y", "y")),
        ("^++*count;", "f(^*count);", READ, ("*count", "*count")),
        ("grid->cells[at[i]] ^+= 1; // b = 2", "view[j] ^= 0;", WRITE, ("grid->cells[at[i]]", "view[j]")),
        ("for (i = 0; i < n; i++) sum += a[i];", "return sum;", READ, ("sum", "sum")),
        ("x = 1; y = 2;", "x = 1; y = 2;", WRITE, ("x or y", "x or y")),
        ("items.^push_back(i);", "items.^size();", READ, ("items", "items.size()")),
    ],
)
def test_accesses_are_named_by_their_expressions(tmp_path, write, other, verb, expected):
    """A caret stands before the column of the access, if that is known."""
    (file := tmp_path / "main.cpp").write_text(f"{write}\n{other}\n".replace("^", ""))
    frames = (Frame(Site(str(file), line), text.find("^") + 1) for line, text in enumerate((write, other), 1))
    assert name_accesses(*frames, verb)[:2] == expected


@pytest.mark.parametrize(
    ("suffix", "text", "expected"),
    [
        ("c", f"/* {ACCEPT} y, x */\n#pragma omp parallel for\nfor (;;)\n  ACCESS;", True),
        ("c", f"#pragma omp parallel for\n// {ACCEPT} x: why\nfor (;;) {{\n  f();\n  ACCESS;\n}}", True),
        ("c", f"ACCESS; // {ACCEPT} x", True),
        ("c", f"// {ACCEPT} y: not x\nACCESS;", False),
        ("c", f"// {ACCEPT} x\n#pragma omp for\nfor (;;) {{ f(); }}\nACCESS;", False),
        ("f90", f"! {ACCEPT} X\n!$omp parallel\ndo i = 1, 2\nend do\nACCESS\n!$omp end parallel", True),
        ("f90", f"! {ACCEPT} x\n!$omp do\ndo i = 1, 2\nend do\nACCESS", False),
    ],
)
def test_a_comment_reaches_as_far_as_its_construct(tmp_path, suffix, text, expected):
    (file := tmp_path / f"main.{suffix}").write_text(text)
    stack = [Site(str(file), text[: text.index("ACCESS")].count("\n") + 1)]
    assert is_accepted(["x"], stack, stack) == expected


@pytest.mark.parametrize(
    ("line", "is_unseen"),
    [
        ("#pragma omp parallel for simd", True),
        ("  !$OMP TARGET TEAMS", True),
        ("c$omp simd", True),
        ("#pragma omp declare simd", False),
        ("#pragma omp parallel for shared(target) schedule(simd: static)", False),
        ("!$omp parallel do ! not simd", False),
    ],
)
def test_simd_and_offloading_are_told_from_other_directives(line, is_unseen):
    assert bool([*notable([("main", 1, line)], False)]) == is_unseen
