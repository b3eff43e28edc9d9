"""What every report is made of: SVG charts, in one page with no scripts and nothing to fetch."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from embodied import files


def new_figure(
    count: int, width: float, height: float, columns: int = 3
) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(width, height * rows), layout="tight")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def to_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    return buffer.getvalue()


def write_page(folder: Path, template: str, **values: Any) -> None:
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    page = templates.get_template(template).render(name=folder.resolve().name, **values)
    files.write_bytes(folder / "report.html", page.encode())
