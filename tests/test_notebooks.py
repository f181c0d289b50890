"""The notebooks run from top to bottom, with their `parameters` cell made small."""

import ast
import json
from pathlib import Path

import matplotlib
import pytest

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))
SMALL = {"particles": 2, "iterations": 1, "final_epochs": 1, "epochs": 1, "swarms": [2], "windows": [], "channels": []}
SMALL |= {"width": 1 / 32}
matplotlib.use("agg")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_is_stored_without_outputs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, shown = {"__name__": __name__}, []
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] != "code":
            continue
        assert (cell["outputs"], cell["execution_count"]) == ([], None)
        code = ast.parse("".join(cell["source"]))
        last = code.body.pop().value if isinstance(code.body[-1], ast.Expr) else ast.parse("None").body[0].value
        exec(compile(code, path.name, "exec"), names)
        value = eval(compile(ast.Expression(last), path.name, "eval"), names)
        shown += [getattr(value, form)() for form in ("_repr_png_", "_repr_html_") if hasattr(value, form)]
        if "parameters" in cell["metadata"].get("tags", ()):
            names |= SMALL
    assert any(isinstance(one, bytes) and one.startswith(b"\x89PNG") for one in shown)
