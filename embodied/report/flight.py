"""A quadrotor's report: paths, errors and learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter

from embodied.flight.config import FlightConfig
from embodied.flight.evaluation import PASS_ERROR, PASS_SURVIVAL, Flights
from embodied.report.drawing import new_figure, to_svg, write_page
from sims.quadrotor.airframe import Airframe
from sims.quadrotor.dynamics import RATE_HZ

FLOWN, WANTED = "#2a9d6f", "#8a94a3"


def write_report(
    folder: Path,
    config: FlightConfig,
    airframe: Airframe,
    summary: Mapping[str, Any],
    flights: Flights,
    curves: Mapping[str, Sequence[tuple[float, float]]],
) -> None:
    write_page(
        folder,
        "flight.html",
        config=config,
        airframe=airframe,
        nominal=airframe.nominal(),
        summary=summary,
        score=flights.score,
        pass_survival=PASS_SURVIVAL,
        pass_error=PASS_ERROR[config.task],
        path_chart=_paths(flights.paths.numpy()),
        error_chart=_errors(flights.errors.numpy(), curves),
    )


def _paths(paths: np.ndarray) -> bytes:
    count, seconds = paths.shape[1], np.arange(1, len(paths) + 1) / RATE_HZ
    figure, panels = new_figure(2 * count, width=9, height=2.5, columns=count)
    for path, above, heights in zip(paths.swapaxes(0, 1), panels, panels[count:], strict=False):
        for (x, y, z), colour, label in (
            (path.T[3:], WANTED, "target"),
            (path.T[:3], FLOWN, "flown"),
        ):
            above.plot(x, y, color=colour, marker="o", markevery=[0])
            heights.plot(seconds, z, color=colour, label=label)
        above.set(xlabel="x (m)", ylabel="y (m)")
        above.set_aspect("equal", "datalim")
        heights.set(xlabel="seconds", ylabel="z (m)")
    panels[-1].legend(frameon=False)
    return to_svg(figure)


def _errors(errors: np.ndarray, curves: Mapping[str, Sequence[tuple[float, float]]]) -> bytes:
    figure, (axes, *learning) = new_figure(3, width=9, height=2.8)
    survivors = errors[:, np.isfinite(errors[-1])]
    if survivors.size:
        low, median, high = np.quantile(survivors, [0.1, 0.5, 0.9], axis=1)
        seconds = np.arange(1, len(errors) + 1) / RATE_HZ
        axes.fill_between(seconds, low, high, color=FLOWN, alpha=0.2, linewidth=0)
        axes.plot(seconds, median, color=FLOWN)
    axes.set(title="error in the test (m)", xlabel="seconds", ylim=(0, None))
    for axes, metric in zip(learning, ("reward", "crashes_per_minute"), strict=True):
        axes.plot(*zip(*curves[metric], strict=True), color=FLOWN)
        axes.set(title=f"training: {metric.replace('_', ' ')}", xlabel="environment steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return to_svg(figure)
