"""The `embodied` command. Imports are inside the commands, so that help and errors are quick."""

import errno
import os
import sys

import typer

from embodied.cli import collecting, data, learning, robot

app = typer.Typer(
    help="Take a robot policy from 'works half the time' to 'works every time'.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(learning.app)
app.add_typer(collecting.app)
app.add_typer(data.app, name="data")
app.add_typer(robot.app, name="robot")


def main() -> None:
    # `--env module:Id` finds a module in this folder, which must not hide an installed one.
    sys.path.append(os.getcwd())
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        app(prog_name="embodied")
    except Exception as error:
        from embodied.spec import InputError, TrainingError

        if not isinstance(error, InputError | TrainingError | OSError):
            raise
        print(f"error: {error}", file=sys.stderr)
        no_room = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        sys.exit(1 if isinstance(error, TrainingError) or no_room else 2)
