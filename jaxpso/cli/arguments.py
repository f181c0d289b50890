"""The commands' arguments. A flag has the name of the Python keyword that it sets."""

import argparse
import json
from typing import Any

from jaxpso import __version__

EXAMPLES = """examples:
  jaxpso demo --report demo.html
  jaxpso inspect sales.csv
  jaxpso optimize sales.csv --target units --horizon 12 --save run
  jaxpso optimize sales.csv --target units --space filters=8:32 learning_rate=1e-4:1e-2:log batch_size=16,32
  jaxpso predict run --level 90 --output forecast.csv
  jaxpso predict run newer.csv
  jaxpso optimize photos/ --augment crop flip --timeout 1800 --save classifier
  jaxpso report run report.html
  jaxpso bench --output bench.json --plot bench.png
"""
FILE = "a CSV, TSV, Excel or Parquet file; or images, as an .npz file or a folder with a subfolder for each class"
Flags = dict[str, dict[str, Any]]


def _or_none(text: str) -> int | None:
    return None if text.lower() == "none" else int(text)


_or_none.__name__ = "whole number or none"


def value(text: str) -> Any:
    """A number or a truth value if the text spells one, and else the text."""
    try:
        return json.loads(text.lower())
    except ValueError:
        try:
            return float(text)
        except ValueError:
            return text


_SWITCH = {"action": argparse.BooleanOptionalAction}
_NAMES = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
READING: Flags = {
    "target": {**_NAMES, "help": "the column or columns to forecast"},
    "time": {**_NAMES, "help": "the column or columns that hold the time"},
    "id": {"metavar": "COLUMN", "help": "the column that tells several series apart"},
    "dayfirst": {**_SWITCH, "help": "whether 01/02/2024 is the first of February"},
    "decimal": {"choices": [".", ","], "metavar": "MARK", "help": "the decimal mark"},
    "missing": {"nargs": "*", "metavar": "CODE", "help": "codes that stand for a missing value"},
    "sheet": {"help": "a workbook's sheet"},
}
TASK: Flags = {
    "horizon": {"type": int, "help": "steps to forecast (1)"},
    "window": {"type": int, "help": "rows of history that a forecast reads (searched)"},
    "known": {**_NAMES, "help": "covariates that are known in the future"},
    "covariates": {**_NAMES, "nargs": "*", "help": "columns whose past may be read (all)"},
    "split": {"nargs": "+", "metavar": "PART", "help": "training, validation and test parts (0.7 0.15 0.15)"},
    "metric": {"help": "mae, mse or rmse (mae); for images, accuracy or log_loss"},
    "model": {"help": "conv1d, plain, conv2d or conv2d_sensors (conv1d)"},
    "calendar": {**_SWITCH, "help": "follow the time of day, week and year (yes)"},
    "log": {**_SWITCH, "help": "allow logarithms for a positive series (yes)"},
    "folds": {"type": int, "help": "rolling validation periods (1, or 3 for short data)"},
    "ensemble": {"type": int, "help": "the most networks in the final model (6)"},
    "epochs": {"type": value, "help": "the most epochs in a trial, or auto or volatility (8)"},
    "patience": {"type": _or_none, "help": "epochs without gain that stop a trial, or none (2)"},
    "epoch_size": {"type": _or_none, "help": "the most examples in a trial's epoch, or none (2048)"},
    "final_epochs": {"type": int, "help": "the most epochs for the best parameters (100, or fewer on long series)"},
}
IMAGES: Flags = {
    "width": {"type": float, "help": "scales AlexNet (1 on an accelerator, 0.125 on a CPU)"},
    "size": {
        "nargs": "+",
        "type": int,
        "metavar": "PIXELS",
        "help": "the side, or height and width (theirs, up to 64)",
    },
    "augment": {"nargs": "*", "metavar": "KIND", "help": "crop, flip, both or nothing (crop)"},
    "test": {"metavar": "PATH", "help": "a folder or .npz file of test images"},
    "max_parameters": {"type": float, "metavar": "N", "help": "the most weights in a network"},
    "max_flops": {"type": float, "metavar": "N", "help": "the most FLOPs for one image"},
}
SEARCH: Flags = {
    "space": {
        "nargs": "+",
        "action": "extend",
        "metavar": "NAME=RANGE",
        "help": "LOW:HIGH, LOW:HIGH:log, A,B,C or one value",
    },
    "particles": {"type": int, "help": "the size of the swarm (12)"},
    "iterations": {"type": int, "help": "the most iterations (15)"},
    "seed": {"type": int, "help": "the same seed gives the same result (0)"},
    "repeats": {"type": int, "help": "trainings of each position, averaged (1)"},
    "halving": {**_SWITCH, "help": "stop the worse particles of an iteration early"},
    "stagnation": {"type": int, "help": "stop after this many iterations without gain"},
    "target_value": {"type": float, "help": "stop at a validation score this good"},
    "timeout": {"type": float, "metavar": "SECONDS", "help": "for the whole command"},
    "directory": {"metavar": "FOLDER", "help": "keep checkpoints and the result here (in the cache, until the end)"},
    "devices": {"type": int, "help": "how many devices to use (all)"},
    "progress": {**_SWITCH, "help": "show a progress bar (in a terminal)"},
}
FORECAST: Flags = {
    "level": {"type": float, "metavar": "PERCENT", "help": "add a prediction interval"},
    "future": {"metavar": "FILE", "help": "the known covariates of the steps to forecast"},
    "output": {"metavar": "FILE", "help": "write the forecast to this CSV file"},
    "overwrite": {"action": "store_true", "help": "replace files that exist"},
    "json": {"action": "store_true", "help": "print JSON"},
}
SAVE: Flags = {
    "save": {"metavar": "FOLDER", "help": "save the result, for jaxpso predict"},
    "report": {"metavar": "FILE", "help": "write an HTML page of the forecast, its scores and the search"},
}
_SIZES = {"nargs": "*", "type": int, "metavar": "N"}
SWEEPS: Flags = {
    "workload": {"help": "small, medium, large or long (small)"},
    "particles": {**_SIZES, "help": "sizes of the swarm (4 to 192, or 12 to 3072 on an accelerator)"},
    "window": {**_SIZES, "help": "windows to try (12 48 192); with no sizes, a sweep is skipped"},
    "channels": {**_SIZES, "help": "counts of channels to try (1 8 32)"},
    "devices": {**_SIZES, "help": "counts of devices to try (1, 2, 4 and so on)"},
    "epochs": {"type": int, "help": "epochs in each training (8)"},
    "progress": SEARCH["progress"],
}
FIGURES: Flags = {
    "output": {"metavar": "FILE", "help": "write the figures, hardware and versions to this JSON file"},
    "plot": {"metavar": "FILE", "help": "draw the scaling plot in this PNG, SVG or PDF file"},
    **{name: FORECAST[name] for name in ("overwrite", "json")},
}


def parser() -> argparse.ArgumentParser:
    """Flags that are not given are left out of the namespace, so the library's defaults apply."""
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "epilog": EXAMPLES}
    top = argparse.ArgumentParser(
        "jaxpso", description="Forecast a series with networks tuned by a particle swarm.", **style
    )
    top.add_argument("--version", action="version", version=f"jaxpso {__version__}")
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, **groups: Flags) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS, **style)
        for title, flags in groups.items():
            group = sub.add_argument_group(title)
            for flag, options in flags.items():
                group.add_argument(*dict.fromkeys([f"--{flag.replace('_', '-')}", f"--{flag}"]), **options)
        return sub

    command(
        "demo",
        "tune a forecaster on the Mauna Loa CO2 record",
        results=SAVE | FORECAST,
        task=TASK,
        search=SEARCH,
    )
    optimize = command(
        "optimize",
        "tune and test a forecaster, or a classifier of images",
        reading=READING,
        results=SAVE | FORECAST,
        task=TASK,
        images=IMAGES,
        search=SEARCH,
    )
    optimize.add_argument("file", help=FILE)
    predict = command("predict", "forecast, or label images, from a saved result", results=FORECAST)
    predict.add_argument("run", help="the folder given to --save")
    predict.add_argument("file", nargs="?", default=None, help="a history other than the training data, or images")
    inspect = command("inspect", "show how a file is read", reading=READING, results={"json": FORECAST["json"]})
    inspect.add_argument("file", help=FILE)
    page = {name: FORECAST[name] for name in ("future", "overwrite")}
    page["level"] = FORECAST["level"] | {"help": "the prediction interval's coverage (90)"}
    report = command("report", "write a saved result as an HTML page", results=page)
    report.add_argument("run", help="the folder given to --save")
    report.add_argument("report", metavar="file", help="the page to write")
    command("bench", "measure how fast this machine trains a swarm", sweeps=SWEEPS, results=FIGURES)
    return top
