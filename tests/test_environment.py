from urllib.parse import quote

import pytest

from perflab.environment import Scrubber
from perflab.errors import LabError

TOKEN = "s3cr3t/0123+456789abcdef"


def files_with(bench, text):
    paths = (path for path in bench.results.root.rglob("*") if path.is_file())
    return [path.name for path in paths if text.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("name", "value", "printed"),
    [
        ("API_TOKEN", TOKEN, quote(TOKEN, safe="")),
        ("PGPASSWORD", "hunter", "hunter"),
        ("SERVICE", "ghp_0123456789abcdef", "ghp_0123456789abcdef"),
        ("DATABASE_URL", "postgres://me:opensesame@db/x", "opensesame"),
        ("SSH_KEY", "-----BEGIN\nMIIEvQIBADANBgkqhkiG\n-----END", "MIIEvQIBADANBgkqhkiG"),
    ],
)
def test_a_secret_is_replaced_by_the_name_of_its_variable(name, value, printed):
    assert (
        Scrubber({name: value, "HOME": "/", "LANG": "C"})(f"401 at /C: {printed}.") == f"401 at /C: ${name}."
    )


@pytest.mark.parametrize(
    "study",
    [
        "function: f.py:f",
        "command: sh -c 'cat $API_TOKEN'",
        "command: printenv API_TOKEN\nmetrics: {t: {regex: '.+'}}",
        "command: printenv API_TOKEN\ncheck: {regex: '.+', expected: 1}",
        "build: sh -c 'echo error $API_TOKEN; exit 1'\ncommand: 'true'",
    ],
)
def test_a_token_that_a_workload_repeats_reaches_no_file(bench, monkeypatch, caplog, study):
    monkeypatch.setenv("API_TOKEN", TOKEN)
    bench.write("f.py", "import os\ndef f(): raise OSError('x' * 470 + os.environ['API_TOKEN'])")
    bench.study(study)
    caplog.set_level("INFO")
    assert bench.measure().launches[0] == 0 and "$API_TOKEN" in caplog.text
    assert not files_with(bench, TOKEN[:8]) and TOKEN[:8] not in caplog.text


@pytest.mark.parametrize(
    "secret",
    [
        "env: {API_TOKEN: %s}",
        "env: {API_TOKEN: '{who}'}\nparams: {who: %s}",
        "env: {API_TOKEN: '{who}'}\ngrid: {who: {me: %s}}",
    ],
)
def test_a_studys_secret_reaches_the_launch_and_its_key_but_no_file(bench, secret):
    bench.write("prog", "#!/bin/sh\necho $API_TOKEN | tee -a launched.log\nexit 1")
    for token in (TOKEN, "opensesame"):
        bench.study("command: ./prog\n" + secret % token)
        bench.measure()
        assert bench.launched() == {token: 1} and not files_with(bench, token)
    assert len({(launch["point"], launch["context"]) for launch in bench.stored()}) == 2


@pytest.mark.slow
def test_an_exported_thread_count_reaches_the_program_through_snakemake(bench, monkeypatch):
    bench.write("prog", '#!/bin/sh\necho "$OMP_NUM_THREADS,$MKL_NUM_THREADS,$OMP_PLACES" >> launched.log')
    bench.study("command: ./prog")
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_PLACES", "cores")
    for count in ("5", "7"):
        monkeypatch.setenv("OMP_NUM_THREADS", count)
        bench.run("results/s/summary.csv")
        assert set(bench.launched()) == {f"{count},,cores"}


def test_the_axis_threads_overrules_it_and_ranks_ask(bench, monkeypatch):
    bench.write("prog", "#!/bin/sh\necho $OMP_NUM_THREADS >> launched.log")
    bench.study("command: ./prog\ngrid: {threads: [1]}")
    for count in ("5", "7"):
        monkeypatch.setenv("OMP_NUM_THREADS", count)
        bench.measure()
    assert bench.launched() == {"1": 4}
    bench.study("command: ./prog\ngrid: {ranks: [1]}")
    with pytest.raises(LabError, match="OMP_NUM_THREADS=7 is exported"):
        bench.measure()
