"""What the benchmark found, as text, as plain values and as a plot."""

import dataclasses
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SWEEPS = ("particles", "window", "channels", "devices")
FULL = 0.8  # of the best throughput
_SHOWN = {
    "compile_seconds": ("compile s", "{:.1f}".format),
    "run_seconds": ("run s", "{:.2f}".format),
    "trainings_per_second": ("trainings/s", "{:,.1f}".format),
    "samples_per_second": ("samples/s", "{:,.0f}".format),
    "useful_flops_per_second": ("GFLOP/s", lambda rate: f"{rate / 1e9:,.1f}"),
    "share_of_peak": ("of peak", "{:.1%}".format),
    "peak_memory_bytes": ("peak MiB", lambda size: f"{size / 2**20:,.0f}"),
}


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Benchmark:
    """The figures of `bench`. Printing it gives a summary.

    Attributes:
        table: A row for each size in each sweep.
        workload: The name, rows, horizon and epochs of the work.
        machine: The hardware, the versions and the settings that bear on speed.
    """

    table: pd.DataFrame
    workload: dict[str, Any]
    machine: dict[str, Any]

    @property
    def filling_swarm(self) -> int | None:
        """The smallest swarm with 80% of the best throughput. None if the largest alone had, so more may gain."""
        rates = self.table[self.table["sweep"] == "particles"].set_index("particles")["trainings_per_second"]
        full = rates.index[rates >= FULL * rates.max()]
        return int(full.min()) if len(full) and full.min() < rates.index.max() else None

    def to_dict(self) -> dict[str, Any]:
        """Everything, as values that `json.dumps` takes."""
        facts = {"machine": self.machine, "workload": self.workload, "filling_swarm": self.filling_swarm}
        return facts | {"table": self.table.to_dict("records")}

    def plot(self) -> "Figure":
        """Trainings a second, and the share of the peak, along each sweep."""
        from jaxpso.report.canvas import BLUE, NARROW, ORANGE, Plot, panels

        sweeps = self.table.groupby("sweep", sort=False)
        figure = Plot(NARROW * sweeps.ngroups * 0.7 + 0.7)
        axes = panels(figure, 2 * sweeps.ngroups, width=NARROW * 0.7, height=2.4)
        for place, (name, rows) in enumerate(sweeps):
            lines = [("trainings a second", rows["trainings_per_second"], BLUE)]
            lines.append(("useful FLOP/s, % of peak", 100 * rows["share_of_peak"], ORANGE))
            for ax, (title, values, color) in zip(axes[place :: sweeps.ngroups], lines, strict=True):
                ax.semilogx(rows[name], values, color=color, marker="o")
                ax.set_xticks(rows[name], rows[name])
                ax.minorticks_off()
                ax.set(xlabel=name, ylabel=title * (place == 0), ylim=(0, 1.1 * values.max()))
        figure.suptitle(self._hardware(), fontsize=10, wrap=True)
        return figure

    def _hardware(self) -> str:
        machine = self.machine
        if machine["platform"] == "cpu" and len(machine["devices"]) == 1:
            return f"{machine['threads']} cores of {machine['processor']}"
        return f"{len(machine['devices'])} x {machine['devices'][0]}"

    def __repr__(self) -> str:
        table, work = self.table, self.workload
        shown = table[list(SWEEPS)].assign(**{title: table[name].map(form) for name, (title, form) in _SHOWN.items()})
        lines = [
            f"{self._hardware()}, with jax {self.machine['versions']['jax']}. "
            f"Matrix products reach {table['peak_flops_per_second'].max() / 1e9:,.0f} GFLOP/s.",
            f"The {work['name']} workload: {work['rows']:,} rows, horizon {work['horizon']}, epochs {work['epochs']}.",
            "",
            shown.drop_duplicates().to_string(index=False),
            "",
        ]
        if self.filling_swarm:
            lines.append(
                f"A swarm of {self.filling_swarm:,} fills the hardware, at {FULL:.0%} of the best rate or more."
            )
        else:
            lines.append("No swarm was seen to fill the hardware. Try more particles.")
        return "\n".join(lines)
