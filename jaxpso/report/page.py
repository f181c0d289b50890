"""The report: one HTML page that needs no other file, no script and no network."""

import base64
import io
import os
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxpso import __version__, checks
from jaxpso.report import markup, plots
from jaxpso.report.canvas import NARROW, WIDE, Plot
from jaxpso.report.outlook import LEVEL, forecasts, outlook
from jaxpso.report.wording import Wording

if TYPE_CHECKING:
    from jaxpso.search.result import Result

MARK = b'<meta name="generator" content="jaxpso'


class Picture(NamedTuple):
    """A plot as data addresses. One that spans the page is drawn again for a `narrow` screen."""

    title: str
    image: str
    narrow: str | None


def html(result: "Result", *, level: float = LEVEL, future: Any = None) -> bytes:
    ahead = outlook(result, level=level, future=future) if forecasts(result) else None
    pictures = {}
    for name in plots.available(result):
        kind, subject = plots.KINDS[name], ahead if name == "forecast" else result
        narrow = _image(kind, subject, NARROW) if kind.width == WIDE else None
        pictures[name] = Picture(kind.title, _image(kind, subject, kind.width), narrow)
    text = markup.render(
        "page.html", result=result, words=Wording(result), outlook=ahead, pictures=pictures, version=__version__
    )
    return text.encode(errors="replace")


def write(result: "Result", path: str | os.PathLike[str], **options: Any) -> None:
    target = checks.file_path(path)
    if target.is_file() and target.stat().st_size:
        with target.open("rb") as file:
            if MARK not in file.read(512):
                raise ValueError(f"{path} exists and is not an earlier report. Write to another file, or remove it.")
    target.write_bytes(html(result, **options))


def _image(kind: plots.Kind, subject: Any, width: float) -> str:
    import matplotlib

    figure, drawing = Plot(width), io.BytesIO()
    # Text stays text, so the browser's fonts supply the letters that Matplotlib's lack.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jaxpso"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        kind.draw(figure, subject)
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
