"""The progress bar."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(shown: bool | None, **options: Any) -> tqdm:
    """A bar on standard error. None shows it in a terminal or a notebook."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(disable=not (watched if shown is None else shown), **options)
