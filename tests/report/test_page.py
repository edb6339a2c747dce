import shutil

import pytest
from tables import scaled_table, table_of

from perflab.report.figures.drawing import draw_figure, draw_figures
from perflab.report.page import write_report

HOSTILE = "</td><script>alert(1)</script>"


def test_the_page_has_the_figures_that_it_is_given_and_users_text_stays_text(bench):
    table = table_of(
        f"command: x\ngrid: {{v: [a, '{HOSTILE}']}}\nbaseline: {{v: a}}", lambda n, v: 2 if v == "a" else 1
    )
    for name in ("time", "phases"):
        draw_figure(table, bench.results, name, {})
    write_report(bench.results, [table], {"s": ["time"]})
    page = bench.results.report.read_text()
    assert page.count("<img") == 1 and "The time figure" in page and "<script>alert" not in page
    assert '<td data-value="0.5">0.500 [0.500, 0.500]</td><td>better</td><td>ratio: v=a, 2.00 s</td>' in page
    assert "<button>speed-up" not in page


@pytest.mark.slow
def test_the_report_works_in_a_browser_offline(bench):
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    table = scaled_table(HOSTILE)
    write_report(bench.results, [table], {"s": draw_figures(table, bench.results, table.figures)})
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


@pytest.mark.slow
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
