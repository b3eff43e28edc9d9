"""The real command, in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

SUPPORT = Path(__file__).parent
HUMAN_DATA = SUPPORT.parents[2] / "shared" / "data" / "pusht_cchi_v7_replay.zarr"
TINY = str(SUPPORT / "tiny.yaml")


def start(*arguments, prelude="", **options):
    program = f"{prelude}\nfrom embodied.cli import main\nmain()"
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(SUPPORT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def embodied(*arguments, status=0, **options):
    process = start(*arguments, **options)
    out, err = process.communicate(timeout=600)
    assert process.returncode == status, err
    return subprocess.CompletedProcess(arguments, status, out, err)


def refusal(*arguments, **options):
    """The one message of a command that must be refused as bad input."""
    result = embodied(*arguments, status=2, **options)
    assert "Traceback" not in result.stderr
    assert result.stderr.count("error: ") == 1
    assert not result.stdout
    return result.stderr
