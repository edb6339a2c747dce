import re
import shutil
import subprocess
import sys

import pytest
from bench import ROOT, two_cores

from perflab.study.config import read_config

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), ROOT / "config/README.md"]


@pytest.mark.parametrize("page", ["histogram.md", "quick.md", "stencil.md", "timers.md"])
@pytest.mark.slow
def test_the_python_of_a_page_runs(page, tmp_path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))
    (tmp_path / "page.py").write_text(code)
    assert subprocess.check_output([sys.executable, "page.py"], cwd=tmp_path)


@two_cores
@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.slow
def test_the_tutorial_runs(bench):
    for language, text in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    ):
        if language == "sh":
            done = subprocess.run(["sh", "-e"], input=text, cwd=bench.folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
        else:
            bench.write(text.split()[1], text)
    assert "better" in done.stdout and bench.summary(study="primes").ratio.notna().sum() == 6


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_studies_of_a_page_are_valid(page, tmp_path):
    for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
        if re.search("^studies:", text, re.MULTILINE):
            (tmp_path / "study.yaml").write_text(text)
            assert read_config(tmp_path / "study.yaml")[1]


def test_the_races_page_shows_what_its_command_prints():
    command, output = re.findall(r"```\w*\n(.*?)```", (ROOT / "docs/races.md").read_text(), re.DOTALL)
    assert subprocess.run(command.split(), cwd=ROOT, capture_output=True, text=True).stdout == output


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page, anchor)
