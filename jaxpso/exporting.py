"""A trained model as a StableHLO program, which JAX can serve without jaxpso."""

import json
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxpso import checks
from jaxpso.storage import PathLike

PLATFORMS = ("cpu", "cuda", "tpu")
PROGRAM, ACCOUNT = "model.jax", "model.json"
RESOLVED = 0.01  # the share of its usual change to which a value must be told apart


class Input(NamedTuple):
    """The shape of an input without its batch axis, and its type if that is not the export's float."""

    shape: tuple[int, ...]
    dtype: str | None = None


def check_dtype(dtype: Any, center: Any, change: Any) -> str:
    """The name of `dtype`, if it can tell a `change` in values near their `center`."""
    name = checks.one_of("dtype", getattr(dtype, "__name__", str(dtype)), ("float32", "float64"))
    center, change = (np.abs(one).ravel() for one in np.broadcast_arrays(center, change))
    limits = np.finfo(np.float32)
    lost = (np.maximum(center * limits.eps, limits.tiny) > RESOLVED * change) | (center > 1e30)
    if name == "float32" and lost.any():
        raise ValueError(
            f"Some values lie near {center[lost][0]:.3g} and vary by {change[lost][0]:.3g}, which float32 cannot hold. "
            "Export with dtype='float64'."
        )
    return name


def export(
    function: Callable[..., Any],
    inputs: Mapping[str, Input],
    account: Mapping[str, Any],
    path: PathLike | None,
    dtype: str,
) -> "jax.export.Exported":
    """Export `function`, which takes a batch of each of `inputs`, the first by position and the others by name.

    A folder at `path` gets the program, and beside it the `account` that a caller needs.
    """
    (batch,) = jax.export.symbolic_shape("batch")
    # Accelerators would otherwise round each product to ten bits or fewer.
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        specs = {name: jax.ShapeDtypeStruct((batch, *one.shape), one.dtype or dtype) for name, one in inputs.items()}
        first, *others = specs
        traced = jax.export.export(jax.jit(function), platforms=PLATFORMS)
        exported = traced(specs[first], **{name: specs[name] for name in others})
    if path is not None:
        shapes = {name: {"shape": ["batch", *one.shape[1:]], "dtype": one.dtype.name} for name, one in specs.items()}
        text = json.dumps({"jax": jax.__version__, "inputs": shapes, **account}, indent=2, default=_plain) + "\n"
        _write(Path(path).expanduser(), {PROGRAM: exported.serialize(), ACCOUNT: text.encode()})
    return exported


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _write(folder: Path, files: Mapping[str, bytes | bytearray]) -> None:
    """Replace an earlier export, each file at a stroke, but nothing else."""
    if (folder / ACCOUNT).exists() and not (folder / PROGRAM).exists():
        raise ValueError(f"{folder} has a {ACCOUNT} that no export wrote. Export to a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as staging:
            for name, content in files.items():
                Path(staging, name).write_bytes(content)
            for name in files:
                os.replace(Path(staging, name), folder / name)
    except OSError as error:
        raise ValueError(f"{folder} cannot be written to: {error.strerror}. Export to a new folder.") from error
