import random
import shutil

import pytest
from simulation import reduce_simulated

from perflab.analysis.tables import read_table
from perflab.errors import LabError
from perflab.report.findings import findings
from perflab.store.store import Launch
from perflab.study.config import read_config
from perflab.workflow import steps

HOSTILE = "</td><script>alert(1)</script>"


@pytest.fixture
def scaled(bench):
    """On 36 cores, one variant stops scaling in its reduction, and one is wrong."""
    noise = random.Random(0)

    def launch(labels):
        threads = int(labels["threads"])
        if labels["variant"] == HOSTILE and threads > 1:
            return Launch("wrong", "<img src=x onerror=alert(2)>")
        parts = {
            "region:sum": 2 / threads,
            "region:reduce": 0.03 * (threads - 1) * (labels["variant"] == "old") + 1e-4,
        }
        parts = {name: [seconds * noise.uniform(0.998, 1.002)] for name, seconds in parts.items()}
        return Launch(samples={"wall_time": [sum(x for (x,) in parts.values())], **parts})

    bench.study(
        f"command: x\ngrid: {{variant: [old, new, '{HOSTILE}'], threads: all}}\nbaseline: {{variant: old}}",
        "sampling: {max_launches: 6}",
    )
    reduce_simulated(bench, launch, cores=36)
    return read_table(bench.results, "s")


def test_the_findings_name_the_best_point_the_baselines_time_the_limit_and_its_phase(scaled):
    text = "\n".join(findings(scaled))
    assert "The best wall time per call is 55.6 ms [" in text and "at variant=new threads=36" in text
    assert "is 19.9 [" in text and "as fast as variant=old threads=36, which takes 1.11 s" in text
    assert "over 1, where a call takes 2.00 s" in text and "Scaling stops at 6." in text
    assert "The phase that loses most is reduce" in text and "it is best at 8." in text
    assert "35 points gave a wrong answer" in text


def test_the_report_works_in_a_browser_offline(bench, scaled):
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    for name in scaled.figures:
        steps.figure(bench.results, "s", name)
    steps.report(bench.results, "s")
    with api.sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        page.goto(address := bench.results.report.as_uri())

        def column(place):
            return page.locator(f".points tbody tr:visible td:nth-child({place})").all_text_contents()

        assert len(column(1)) == 108 and HOSTILE in column(1)
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 8
        page.get_by_role("button", name="median").click()
        assert (column(1)[0], column(2)[0]) == ("new", "36")
        page.get_by_role("button", name="threads").dblclick()
        page.get_by_label("Filter").fill("variant=old")
        assert column(2) == [str(threads) for threads in range(36, 0, -1)]
        page.get_by_label("Metric").select_option("region:sum")
        assert column(3)[-1].startswith("2.00 s")
    assert events == [address]


def test_figures_take_options_and_new_names(bench):
    study = "command: 'true'\ngrid: {a: [1, 2], b: [x, y]}\nfigures: {time: {x: b, log: true}, memory: {metric: max_rss}, heatmap: }"
    bench.study(study)
    bench.run()
    assert "max_rss" in bench.results.figure("s", "memory", "svg").read_text()
    before = bench.results.figure("s", "time", "svg").read_text()
    bench.study(study.replace("x: b", "x: a"))
    launches = bench.stored()
    bench.run("-f", "results/s/figures/time.svg")
    assert bench.results.figure("s", "time", "svg").read_text() != before and bench.stored() == launches


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ("[heatmp]", "did you mean heatmap"),
        ("{time: {x: c}}", "c is not an axis"),
        ("{time: {color: a}}", "did you mean colour"),
        ("['a/b']", "name"),
    ],
)
def test_a_mistake_under_figures_is_named(bench, figures, message):
    bench.study(f"command: x\ngrid: {{a: [1]}}\nfigures: {figures}")
    with pytest.raises(LabError, match=message):
        read_config(bench.config)


def test_the_findings_claim_nothing_that_the_intervals_leave_open(bench):
    noise = random.Random(1)
    bench.study(
        "command: x\ngrid: {v: [a, b], threads: {one: 1, two: 2, four: 4, eight: 8}}\nbaseline: {v: a}"
    )
    reduce_simulated(bench, lambda _: noise.uniform(1, 3), cores=8)
    text = "\n".join(findings(read_table(bench.results, "s")))
    assert "No single point is known to be ahead" in text and "8 threads give a speed-up" in text
    assert not any(
        claim in text for claim in ("The best", "Scaling stops", "times as fast", "best at", "superlinear")
    )
