"""The manual's examples run, with their searches cut short, and its names, commands and links exist."""

import functools
import inspect
import re
import shlex
from pathlib import Path

import matplotlib
import pytest

import jaxpso
from jaxpso.cli.arguments import parser

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", "docs/forecasting.md", "docs/swarm.md", "docs/own-models.md", "docs/images.md"]
MANUAL = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
matplotlib.use("agg")


@pytest.fixture
def run(hourly, tmp_path, monkeypatch):
    """Run a page's examples in an empty folder, and return the names that they made."""
    monkeypatch.chdir(tmp_path)
    hourly.rename("value").to_csv("machine.csv")
    optimize = functools.partial(jaxpso.optimize, particles=2, iterations=1)

    def briefly(problem, **options):
        if getattr(problem, "architecture", None):  # the envelope of every AlexNet is slow to compile
            options["space"] = problem.untuned
        return optimize(problem, **({"final_epochs": 2} if "horizon" in options else {}) | options)

    monkeypatch.setattr(jaxpso, "optimize", briefly)
    monkeypatch.setattr(jaxpso, "bench", functools.partial(jaxpso.bench, particles=[2], devices=[], epochs=1))

    def run(page):
        names = {"__name__": __name__}
        for example in re.findall(r"```python\n(.*?)```", MANUAL[ROOT / page], re.DOTALL):
            exec(example, names)
        return names

    return run


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, run):
    assert run(page)["result"].best_value >= 0


def test_a_searchs_directory_holds_its_result(run):
    assert len(run("docs/long-searches.md")["forecast"]) == 12


def test_getting_started_ends_with_a_forecast(run):
    assert run("docs/getting-started.md")["forecast"].shape == (12, 3)


def test_the_callback_logs_the_best_value_to_tensorboard(run):
    from tensorboardX.proto.event_pb2 import Event

    result = run("docs/results.md")["result"]
    records, logged = next(Path("logs").iterdir()).read_bytes(), {}
    while records:  # each is its length, a checksum, an event and another checksum
        end = 12 + int.from_bytes(records[:8], "little")
        logged |= {value.tag: value.simple_value for value in Event.FromString(records[12:end]).summary.value}
        records = records[end + 4 :]
    assert logged["best"] == pytest.approx(result.trials["value"].min())


def test_the_throughput_example_measures_each_swarm(run):
    assert list(run("docs/throughput.md")["figures"].table["particles"]) == [2]


def test_the_reference_has_every_public_name_with_arguments_that_it_takes():
    text = MANUAL[ROOT / "docs/api.md"]
    members = {name for name in [*vars(jaxpso.Result), *jaxpso.Result.__annotations__] if not name.startswith("_")}
    assert set(re.findall(r"`jaxpso\.(\w+)", text)) - {"sklearn"} == set(jaxpso.__all__)
    assert set(re.findall(r"`result\.(\w+)", text)) == members - {"conclusion"}
    for owner, name, arguments in re.findall(r"`(jaxpso|result)\.(\w+)\((.*?)\)`", text):
        taken = inspect.signature(getattr(jaxpso if owner == "jaxpso" else jaxpso.Result, name)).parameters
        assert set(re.findall(r"\w+", arguments)) <= set(taken), name


def test_every_command_in_the_manual_parses():
    blocks = [block for text in MANUAL.values() for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)]
    commands = re.findall(r"(?:^ *|&& )jaxpso (.*)", "\n".join([*blocks, parser().epilog]), re.MULTILINE)
    assert {parser().parse_args(shlex.split(one, comments=True)).command for one in commands} >= {"demo", "bench"}


def test_every_link_leads_to_a_file_and_a_heading():
    for page, text in MANUAL.items():
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", re.sub(r"(?s)```.*?```", "", text)):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], page
