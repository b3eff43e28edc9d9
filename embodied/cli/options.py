"""What several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Env = Annotated[str | None, typer.Option(metavar="ID", help="A Gymnasium id, or module:Id.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N")]
Episodes = Annotated[int, typer.Option(min=1, max=10_000_000, metavar="N")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[env.KEY=VALUE ...]")]
NewFolder = Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")]
Robot = Annotated[str | None, typer.Option(metavar="MAP", help="A robot map.")]
Port = Annotated[int, typer.Option(min=0, max=65_535, metavar="N", help="Of the console.")]
CONSOLE_PORT = 8765


def require_new(folder: Path) -> None:
    from embodied.spec import InputError

    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists. Choose a new folder with --out.")
