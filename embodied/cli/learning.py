"""The commands that train, test and export policies."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from embodied.cli.options import Env, Episodes, Json, NewFolder, Overrides, Robot, Seed, require_new

if TYPE_CHECKING:
    from embodied.flight.config import FlightConfig

app = typer.Typer()


@app.command()
def train(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[PRESET | FILE.yaml] [key=value ...]")
    ] = None,
    env: Env = None,
    robot: Robot = None,
    data: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Episodes; may be repeated.")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="START", help="Begin with this policy.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, runs/<name>.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N")] = None,
) -> None:
    """Imitate, improve with RL, distil to one step, and report. Run it again to resume."""
    from embodied.config_files import load_config
    from embodied.flight.config import FlightConfig
    from embodied.run_folder import check_compatible

    overrides = list(words or [])
    named = overrides and ("=" not in overrides[0] or os.path.isfile(overrides[0]))
    source = overrides.pop(0) if named else None
    options = {"env.id": env, "robot": robot, "data": data, "start": policy, "seed": seed}
    config = load_config(source, {k: v for k, v in options.items() if v is not None}, overrides)
    if isinstance(config, FlightConfig):
        _train_flight(config, out or Path("runs", Path(source or config.airframe).stem))
        return
    name = (
        Path(source).stem
        if source
        else (config.env.id or Path(config.robot or config.data[0]).resolve().stem)
    )
    folder = out or Path("runs", name.rpartition(":")[2].replace("/", "_"))
    check_compatible(folder, config)

    from embodied.inputs import gather
    from embodied.simulators import core_count, environments

    cores = core_count(config.cores)
    with environments(config.env, cores) as envs:
        inputs = gather(config, envs)

        from embodied import pipeline
        from embodied.report.text import print_table

        print_table(pipeline.train(config, inputs, envs, folder, cores), folder)


def _train_flight(config: FlightConfig, folder: Path) -> None:
    from embodied.run_folder import check_compatible
    from sims.quadrotor.airframe import load_airframe

    airframe = load_airframe(config.airframe)
    check_compatible(folder, config)

    from embodied.flight import run

    score, seconds = run.train(config, airframe, folder, config.cores or 1)
    print(f"Trained for {seconds:.1f} s. In its test, {score.describe()}.")
    if not score.passed:
        print("That is a FAIL. Check the airframe, or train longer with ppo.iterations.")
    print(f"Policy: {folder / 'policy'}\nReport: {folder / 'report.html'}")


@app.command("eval")
def evaluate(
    run_or_policy: str,
    overrides: Overrides = None,
    env: Env = None,
    episodes: Episodes = 1000,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Test a policy on starts that training never sees."""
    from embodied.data.hub import locate
    from embodied.spec import InputError
    from policies.flight import FlightPolicy
    from policies.saving import load_any

    path = locate(run_or_policy, "model")
    if isinstance(policy := load_any(path), FlightPolicy):
        from embodied.flight.evaluation import test_saved

        if overrides:
            raise InputError(f"A quadrotor's test takes no settings, such as {overrides[0]}.")
        flown = test_saved(policy, path, env, episodes, seed)
        print(flown.model_dump_json() if as_json else flown.describe())
        return

    from embodied.evaluation import evaluate
    from embodied.report.text import describe_score, describe_tasks
    from embodied.rollout.standalone import open_bench

    with _printing_aside(), open_bench(policy, path, env, overrides or [], seed) as bench:
        assert bench.policy is not None
        score = evaluate(bench.collector, bench.policy, episodes)
    lines = describe_score(score), *describe_tasks(score)
    print(score.model_dump_json() if as_json else "\n".join(lines))


@contextmanager
def _printing_aside() -> Iterator[None]:
    """What a simulator prints goes to standard error, from C and from other processes too."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


@app.command("export")
def export_policy(
    run_or_policy: Path,
    target: Annotated[Literal["onnx", "c", "crazyflie", "lerobot"], typer.Option()],
    out: NewFolder,
    force: Annotated[
        bool, typer.Option("--force", help="Write firmware even for a policy that is unfit to fly.")
    ] = False,
    airframe: Annotated[
        str | None, typer.Option(metavar="FILE", help="The airframe, with corrected wiring.")
    ] = None,
) -> None:
    """Write a policy as ONNX, C, Crazyflie firmware or a VLA's checkpoint, and check it."""
    require_new(out)
    from embodied.export.targets import export

    notes = export(run_or_policy, target, out, force, airframe)
    print(f"Wrote {out}.", *notes, sep="\n")


@app.command()
def presets() -> None:
    """List the ready-made configs."""
    from embodied.spec.settings_files import summaries

    for name, description in summaries("preset").items():
        print(f"{name:<22}{description}")


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check graphics, the GPU, video and each extra, and say how to fix what is missing."""
    from embodied.doctor import examine

    findings = []
    for finding in examine():
        findings.append(finding._asdict())
        if not as_json:
            print(finding.describe(), flush=True)
    if as_json:
        print(json.dumps(findings))
