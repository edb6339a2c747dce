import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflab.study.template import arguments

hostile = st.text(alphabet="a \t\n'\"\\$`(){};&|*~#é-", max_size=12)


@given(hostile)
def test_a_value_stays_one_argument(value):
    assert arguments("x {v} --opt={v}", {"v": value}) == ["x", value, f"--opt={value}"]


@given(hostile, st.sampled_from(["{v}", '"{v}"', "'{v}'", '"$(printf %s. {v})"', '"$(printf %s. "{v}")"']))
def test_a_shell_gets_the_value_however_the_template_quotes_it(value, word):
    printed = subprocess.check_output(arguments(f"printf '<%s>' {word}", {"v": value}, shell=True)).decode()
    assert printed == f"<{value}{'.' * ('printf' in word)}>"


@pytest.mark.parametrize("shell", [False, True])
def test_a_list_becomes_several_arguments(shell):
    words = arguments("printf '<%s>' {v} {none}", {"v": ["a b", "c"], "none": []}, shell)
    assert subprocess.check_output(words) == b"<a b><c>"


def test_only_names_in_braces_are_placeholders():
    words = arguments("x ${HOME} '{print $1}' {{print}} {} {1}", {"HOME": "no"})
    assert words == ["x", "${HOME}", "{print $1}", "{print}", "{}", "{1}"]
