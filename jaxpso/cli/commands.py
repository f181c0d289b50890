"""What each command does with its options."""

import importlib
import sys
from importlib import resources
from pathlib import Path
from typing import Any

import jaxpso
from jaxpso import checks
from jaxpso.cli import cache, images, output
from jaxpso.cli.arguments import FIGURES, FORECAST, value

Options = dict[str, Any]
CREDIT = "Weekly CO2 at Mauna Loa, 1958 to 2001, in ppm: Keeling and Whorf, Scripps Institution of Oceanography."


def demo(options: Options) -> None:
    print(CREDIT, file=sys.stderr)
    with resources.as_file(resources.files("jaxpso") / "data" / "co2.csv") as file:
        optimize({"file": str(file), "horizon": 13, "level": 90} | options)


def optimize(options: Options) -> None:
    directory = options.get("directory")
    with cache.checkpoints(options):
        _optimize(options, directory)


def _optimize(options: Options, directory: str | None) -> None:
    from jaxpso import storage

    file, folder, shown = options.pop("file"), options.pop("save", None), _forecast_options(options)
    if folder and directory and Path(directory).resolve().is_relative_to(Path(folder).resolve()):
        if Path(directory).resolve() != Path(folder).resolve():
            raise ValueError("--directory cannot lie inside --save. It keeps the result too, so leave out --save.")
        folder = None
    if folder and (storage.check_writable(folder) / storage.CHECKPOINTS).exists():
        raise ValueError(f"{folder} is a search's directory. Give it as --directory, or save to a new folder.")
    if "future" in shown and "known" not in options:
        raise ValueError("--future holds the covariates that --known names. Add --known, or leave out --future.")
    _check_forecast_options(shown, file, folder or directory)
    if "split" in options:
        options["split"] = [value(part) for parts in options["split"] for part in parts.split(",") if part]
    if "space" in options:
        options["space"] = dict(map(_dimension, options["space"]))
    _cache_compilations()
    problem = images.problem(file, options, shown)
    result = jaxpso.optimize(problem, **options)
    if interrupted := result.stop_reason == "interrupted":
        # The same command must be able to run again, and a hasty model must not replace a finished one.
        shown = {name: one for name, one in shown.items() if name not in ("output", "report")}
        folder = None if folder and Path(folder, storage.MANIFEST).exists() else folder
    if folder:
        result.save(folder)
    print(*result.notes, sep="\n", file=sys.stderr)
    record = {
        name: getattr(result, name)
        for name in ("best_params", "best_value", "metric", "stop_reason", "elapsed", "notes")
    }
    record |= {"scores": result.scores.to_dict("index"), "verdict": result.verdict()}
    if not shown.get("json"):
        print(result, end="\n\n")
    if "report" in shown:
        _report(result, shown)
    forecasts = not images.holds_images(file)
    if forecasts and result.model.schema.known and not result.model.futures and "future" not in shown:
        print("There is no forecast yet: it needs the known covariates. Use predict with --future.", file=sys.stderr)
        forecasts = False
    if forecasts:
        _forecast(result.model, None, shown, record)
    elif shown.get("json"):
        print(output.to_json(record))
    kept = folder or directory
    print(f"Saved to {kept}." if kept else "Nothing was saved. To keep a model, add --save FOLDER.", file=sys.stderr)
    if interrupted:
        print("To go on with the search, run the same command again.", file=sys.stderr)
        raise KeyboardInterrupt


def predict(options: Options) -> None:
    from jaxpso.tasks.forecasting import Forecaster
    from jaxpso.tasks.supervised.pixels import Pixels

    file, shown = options.get("file"), _forecast_options(options)
    _check_forecast_options(shown, file, options["run"])
    _cache_compilations()
    saved = jaxpso.load(options["run"])
    model = getattr(saved, "model", saved)
    if isinstance(model, Forecaster):
        _forecast(model, file, shown, None)
    elif isinstance(getattr(model, "inputs", None), Pixels):
        _show(images.labels(model, file, shown), "labels", shown, None)
    else:
        raise ValueError(f"{options['run']} holds no forecaster or classifier of images. Use it with jaxpso.load.")


def report(options: Options) -> None:
    shown = _forecast_options(options)
    _check_forecast_options(shown, None, options["run"])
    _cache_compilations()
    result = jaxpso.load(options["run"])
    if not isinstance(result, jaxpso.Result):
        raise ValueError(f"{options['run']} holds a model alone. A report needs a search's result, as --save keeps.")
    _report(result, shown)


def bench(options: Options) -> None:
    shown = {name: options.pop(name) for name in FIGURES if name in options}
    output.check_all_new([shown[name] for name in ("output", "plot") if name in shown], overwrite="overwrite" in shown)
    if "plot" in shown:
        _check_plotting()
        checks.one_of("ending for --plot", Path(shown["plot"]).suffix.lower(), (".png", ".svg", ".pdf"))
    figures = jaxpso.bench(**options)  # with no cache of programs, since compiling is timed
    text = output.to_json(figures.to_dict())
    print(text if "json" in shown else figures)
    if "output" in shown:
        Path(shown["output"]).write_text(text + "\n", encoding="utf-8")
    if "plot" in shown:
        figures.plot().savefig(shown["plot"])


def inspect(options: Options) -> None:
    from jaxpso.reading import Reading, load_table
    from jaxpso.series.frames import by_series, regular, step_of

    file, as_json = options.pop("file"), options.pop("json", False)
    if images.holds_images(file):
        facts = images.account(file)
        lines = (f"{name}: {fact}" for name, fact in facts.items() if name != "notes")
        print(output.to_json(facts) if as_json else "\n".join([*lines, *facts["notes"]]))
        return
    table = load_table(file, Reading(**options), need_target=False)
    frames = by_series(table)
    step = step_of(table, frames)
    notes = [*table.notes, *regular(table, frames, step, with_future=False)[2]]
    index = table.frame.index
    columns = {
        name: {"kind": "number" if column.dtype.kind == "f" else "text", "missing": int(column.isna().sum())}
        for name, column in table.frame.items()
    }
    if as_json:
        record = {
            "rows": len(index),
            "first": index.min(),
            "last": index.max(),
            "step": str(step),
            "series": len(frames),
        }
        print(output.to_json(record | {"targets": table.targets, "columns": columns, "notes": notes}))
        return
    print(f"{len(index):,} rows from {index.min()} to {index.max()}. The step is: {step}.", *notes, "", sep="\n")
    for name, facts in columns.items():
        print(f"{name}: {facts['kind']}" + f", {facts['missing']:,} missing" * bool(facts["missing"]))
    print(f"\n{table.frame.to_string(max_rows=6, max_cols=8)}")


def _forecast_options(options: Options) -> Options:
    return {name: options.pop(name) for name in (*FORECAST, "report") if name in options}


def _check_forecast_options(shown: Options, file: str | None, folder: str | None = None) -> None:
    from jaxpso import storage
    from jaxpso.tasks.forecasting.intervals import check_level

    if "level" in shown:
        check_level(shown["level"])
    if "future" in shown and not Path(shown["future"]).is_file():
        raise ValueError(f"{shown['future']} does not exist. Name the file of known covariates with --future.")
    paths = [shown[name] for name in ("output", "report") if name in shown]
    saved = [Path(folder), Path(folder) / storage.MANIFEST] if folder else []
    output.check_all_new(paths, file, shown.get("future"), overwrite="overwrite" in shown, kept=saved)
    if "report" in shown:
        _check_plotting()


def _check_plotting() -> None:
    """Say that Matplotlib is missing before the work, and not after it."""
    importlib.import_module("jaxpso.report.canvas")


def _report(result: Any, shown: Options) -> None:
    from jaxpso.report import page

    Path(shown["report"]).write_bytes(page.html(result, **{k: shown[k] for k in ("level", "future") if k in shown}))
    print(f"Wrote the report to {shown['report']}.", file=sys.stderr)


def _forecast(model: Any, history: str | None, shown: Options, record: Options | None) -> None:
    forecast = model.predict(history, future=shown.get("future"), level=shown.get("level"))
    _show(output.flat(forecast), "forecast", shown, record)


def _show(table: Any, name: str, shown: Options, record: Options | None) -> None:
    """Print or write a table. After a search, which has a `record`, it is printed for people to read."""
    if "output" in shown:
        Path(shown["output"]).write_text(output.csv(table), encoding="utf-8")
        print(f"Wrote the {name} to {shown['output']}.", file=sys.stderr)
    if shown.get("json"):
        print(output.to_json((record or {}) | {name: table.to_dict("records")}))
    elif "output" not in shown:
        print(f"Forecast:\n{table.to_string(index=False, max_rows=60)}" if record else output.csv(table).rstrip("\n"))


def _dimension(text: str) -> tuple[str, Any]:
    name, _, spec = text.partition("=")
    bounds = [value(part) for part in spec.removesuffix(":log").split(":")]
    if not spec or len(bounds) > 2:
        raise ValueError(f"--space takes NAME=LOW:HIGH, NAME=LOW:HIGH:log, NAME=A,B,C or NAME=VALUE, got {text!r}.")
    if len(bounds) == 2:
        whole = all(isinstance(bound, int) for bound in bounds) and name not in (
            "dropout",
            "learning_rate",
            "weight_decay",
        )
        return name, (jaxpso.Int if whole else jaxpso.Float)(bounds[0], bounds[1], log=spec.endswith(":log"))
    return name, jaxpso.Choice([value(part) for part in spec.split(",")]) if "," in spec else bounds[0]


def _cache_compilations() -> None:
    """Keep compiled programs between commands."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] or not jax.config.values["jax_enable_compilation_cache"]:
        return
    if (folder := cache.folder()) is None:
        return  # the command only compiles again
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
