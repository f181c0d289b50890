import base64
import dataclasses
import html.parser
import json
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree

import hypothesis
import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies

import jaxpso
from jaxpso.report import canvas, markup

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
# A headless window cannot be as narrow as a phone, but a frame can.
HARNESS = """<iframe src="page.html" width="1100"></iframe><iframe src="page.html" width="340"></iframe><script>
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, top = name => page.querySelector(name).getBoundingClientRect().top;
    return {
        overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
        loaded: [...page.images].every(image => image.naturalWidth > 0),
        drawn: page.images[0].naturalWidth,
        tops: [".verdict", "#forecast", "h2"].map(top),
        title: page.querySelector("h1").textContent,
    };
}));
</script>"""


class Parsed(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        self.text += data


def written(result, folder, **options):
    result.report(folder / "page.html", **options)
    return Parsed((folder / "page.html").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def folder(shops, tmp_path_factory):
    """Holds the report of a result that was saved and loaded."""
    folder = tmp_path_factory.mktemp("report")
    shops.save(folder / "run")
    jaxpso.load(folder / "run").report(folder / "page.html")
    return folder


def test_the_page_needs_no_other_file_and_keeps_names_as_text(folder, shops):
    page = Parsed((folder / "page.html").read_text(encoding="utf-8"))
    assert "script" not in page.tags
    for text in "<script>alert(1)</script>", "</td><img src=x>", shops.verdict():
        assert text in page.text
    drawings = [base64.b64decode(address.removeprefix("data:image/svg+xml;base64,")) for address in page.addresses]
    assert r"_first: _$\frac$" in "".join(xml.etree.ElementTree.fromstring(drawings[0]).itertext())
    assert all(drawing.startswith(b"<?xml") for drawing in drawings)


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_a_browser_shows_the_verdict_and_the_forecast_first_on_any_screen(folder):
    (folder / "harness.html").write_text(HARNESS)
    flags = "headless disable-gpu no-first-run disable-background-networking disable-component-update disable-sync"
    flags += " allow-file-access-from-files dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", (folder / "harness.html").as_uri()]
    wide, narrow = json.loads(Parsed(subprocess.check_output(command, text=True, timeout=120)).text)
    for screen in wide, narrow:
        assert screen["loaded"]
        assert not screen["overflows"]
        assert screen["tops"] == sorted(screen["tops"])
        assert "<script>" in screen["title"]
    assert narrow["drawn"] < wide["drawn"] / 2


def test_a_classifier_a_regression_and_a_function_have_reports(classifier, function, tmp_path):
    assert "commonest class" in written(classifier, tmp_path).text
    assert "highest value" in written(function, tmp_path).text
    x = np.random.default_rng(0).normal(size=(200, 2))
    task = jaxpso.Regression(x, x[:, 0], split=(0.8, 0.2, 0), final_epochs=1)
    page = written(jaxpso.optimize(task, space={"units": 16, "layers": 1}, particles=1, iterations=1), tmp_path)
    assert "A tuned regression" in page.text
    assert "no test rows" in page.text


def test_a_forecast_that_waits_for_its_covariates_says_so(hourly, tmp_path):
    frame = hourly[:80].to_frame().assign(price=np.random.default_rng(0).random(80))
    task = jaxpso.Forecasting(frame[:-2], target="load", known=["price"], horizon=2, window=4, folds=1, final_epochs=1)
    space = {"filters": 8, "blocks": 1, "pooling": "max"}
    result = jaxpso.optimize(task, space=space, particles=1, iterations=1)
    assert "Pass them as future" in written(result, tmp_path).text
    assert "Forecast" in [line.get_label() for line in result.plot(future=frame[-2:][["price"]]).axes[0].lines]


def test_a_report_replaces_no_other_file(function, tmp_path):
    (tmp_path / "data.csv").write_text("1,2")
    with pytest.raises(ValueError, match="not an earlier report"):
        function.report(tmp_path / "data.csv")
    with pytest.raises(ValueError, match="folder that exists"):
        function.report(tmp_path)
    assert (tmp_path / "data.csv").read_text() == "1,2"


def test_a_notebook_shows_the_verdict_and_the_scores(result, function):
    cell = Parsed(result._repr_html_())
    assert result.verdict() in cell.text
    assert "seasonal naive" in cell.text
    assert "<b>=<i>" in Parsed(dataclasses.replace(function, best_params={"<b>": "<i>"})._repr_html_()).text


def test_a_long_table_is_cut_and_keeps_the_figures_of_small_and_large_numbers():
    shown = markup.table(pd.DataFrame({"small": 1.2345e-9, "large": 1234567.8, "none": np.nan}, range(900)))
    assert (len(shown.rows), shown.omitted) == (500, True)
    assert shown.rows[0] == ["0", "1.2345e-09", "1,234,568", ""]


@hypothesis.given(strategies.text("$\\^_{}%\n\x00a", max_size=60))
def test_no_name_is_read_as_mathematics(name):
    shown = canvas.label(name)
    assert shown.isprintable()
    assert not re.search(r"(?<!\\)\$", shown)
    assert len(shown.replace(r"\$", "$")) == min(len(name), 28)
