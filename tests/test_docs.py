"""The manual's examples run, with their searches cut short."""

import functools
import re
from pathlib import Path

import pytest

import jaxpso

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", "docs/forecasting.md", "docs/swarm.md", "docs/own-models.md"]


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, hourly, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hourly.rename("value").to_csv("machine.csv")
    monkeypatch.setattr(jaxpso, "optimize", functools.partial(jaxpso.optimize, particles=2, iterations=1))
    names = {"__name__": __name__}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL):
        exec(example, names)
    assert names["result"].best_value >= 0
