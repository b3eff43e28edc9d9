"""The `embodied` command. Imports are inside the commands, so that help and errors are quick."""

import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from embodied.flight.config import FlightConfig

app = typer.Typer(
    help="Take a robot policy from 'works half the time' to 'works every time'.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
data_app = typer.Typer(help="Inspect and convert data sets.", no_args_is_help=True)
app.add_typer(data_app, name="data")

Env = Annotated[str | None, typer.Option(metavar="ID", help="A Gymnasium id, or module:Id.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N")]
Episodes = Annotated[int, typer.Option(min=1, max=10_000_000, metavar="N")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[env.KEY=VALUE ...]")]
NewFolder = Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")]


@app.command()
def train(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[PRESET | FILE.yaml] [key=value ...]")
    ] = None,
    env: Env = None,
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
    options = {"env.id": env, "data": data, "start": policy, "seed": seed}
    config = load_config(source, {k: v for k, v in options.items() if v is not None}, overrides)
    if isinstance(config, FlightConfig):
        _train_flight(config, out or Path("runs", Path(source or config.airframe).stem))
        return
    name = Path(source).stem if source else (config.env.id or Path(config.data[0]).stem)
    folder = out or Path("runs", name.rpartition(":")[2].replace("/", "_"))
    check_compatible(folder, config)

    from embodied.inputs import core_count, environments, gather

    cores = core_count(config.cores)
    with environments(config.env, cores) as envs:
        inputs = gather(config, envs)

        from embodied import pipeline
        from embodied.report.text import print_table

        print_table(pipeline.train(config, inputs, envs, folder, cores), folder)


def _train_flight(config: "FlightConfig", folder: Path) -> None:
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
    if isinstance(load_any(path), FlightPolicy):
        from embodied.flight.evaluation import test_saved

        if overrides:
            raise InputError(f"A quadrotor's test takes no settings, such as {overrides[0]}.")
        flown = test_saved(path, env, episodes, seed)
        print(flown.model_dump_json() if as_json else flown.describe())
        return

    from embodied.evaluation import evaluate
    from embodied.report.text import describe_score
    from embodied.rollout.standalone import open_bench

    with redirect_stdout(sys.stderr), open_bench(path, env, overrides or [], seed) as bench:
        assert bench.policy is not None
        score = evaluate(bench.collector, bench.policy, episodes)
    print(score.model_dump_json() if as_json else describe_score(score))


@app.command()
def collect(
    out: NewFolder,
    overrides: Overrides = None,
    env: Env = None,
    policy: Annotated[
        str | None, typer.Option(help="By default, the task's scripted operator.")
    ] = None,
    teacher_steps: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Record a teacher, trained on the dense reward."),
    ] = None,
    episodes: Episodes = 50,
    seed: Seed = 0,
) -> None:
    """Record demonstrations, or a policy's rollouts, in a simulator."""
    from embodied.spec import InputError

    _require_new(out)
    if policy and teacher_steps:
        raise InputError("Give either --policy or --teacher-steps.")
    from embodied.data.hub import locate
    from embodied.evaluation import Score
    from embodied.report.text import describe_score
    from embodied.rollout.drivers import Deployed
    from embodied.rollout.standalone import open_bench

    path = locate(policy, "model") if policy else None
    with open_bench(path, env, overrides or [], seed, out) as bench:
        if bench.policy:
            recorded = bench.collector.collect("rollouts", Deployed(bench.policy), episodes)
        elif teacher_steps:
            teacher = bench.teacher(teacher_steps, seed)
            recorded = bench.collector.collect("demonstrations", teacher, episodes)
        else:
            recorded = bench.collector.demonstrate(episodes)
    print(describe_score(Score.of(recorded)))


@app.command("export")
def export_policy(
    run_or_policy: Path,
    target: Annotated[Literal["onnx", "c", "crazyflie"], typer.Option()],
    out: NewFolder,
    force: Annotated[
        bool, typer.Option("--force", help="Write firmware even for a policy that is unfit to fly.")
    ] = False,
    airframe: Annotated[
        str | None, typer.Option(metavar="FILE", help="The airframe, with corrected wiring.")
    ] = None,
) -> None:
    """Write a policy as ONNX, C or Crazyflie firmware, and check it against torch."""
    _require_new(out)
    from embodied.export.targets import export

    notes = export(run_or_policy, target, out, force, airframe)
    print(f"Wrote {out}.", *notes, sep="\n")


@app.command()
def presets() -> None:
    """List the ready-made configs."""
    from embodied.config_files import presets

    for name, description in presets().items():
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


@data_app.command()
def info(
    path: str,
    as_json: Json = False,
    quick: Annotated[bool, typer.Option("--quick", help="Do not read images and points.")] = False,
) -> None:
    """Check a data set, and show what it holds and what looks wrong."""
    from embodied.data.inspection import facts_of
    from embodied.data.reading import read_dataset

    facts = facts_of(read_dataset(path), read_frames=not quick)
    if as_json:
        print(json.dumps(facts))
        return
    warnings = facts.pop("warnings")
    for name, fact in facts.items():
        text = ", ".join(f"{k} {v}" for k, v in fact.items()) if isinstance(fact, dict) else fact
        print(f"{name.replace('_', ' '):<23}{'unknown' if text is None else text}")
    for warning in warnings:
        print(f"warning: {warning}")


@data_app.command()
def export(
    path: str,
    out: NewFolder,
    fps: Annotated[int | None, typer.Option(min=1, help="Needed if the data does not say.")] = None,
    task: Annotated[str | None, typer.Option(help="In place of each one's instruction.")] = None,
) -> None:
    """Write a data set as LeRobot v3."""
    from embodied.data import lerobot_export
    from embodied.data.reading import read_dataset
    from embodied.spec import InputError

    _require_new(out)
    dataset = read_dataset(path)
    rate = fps or dataset.interface.action.rate_hz
    if rate is None or rate != round(rate):
        raise InputError(f"{path} has no whole number of steps per second. Give it with --fps.")
    lerobot_export.write(dataset, out, round(rate), task, Path(path).resolve().stem)
    print(f"Wrote {len(dataset.episodes)} episodes to {out}.")
    if left := dataset.interface.features.keys() - dataset.episodes[0].observations.keys():
        print(f"Left out: {', '.join(sorted(left))}.")


@data_app.command()
def replay(path: Path, out: NewFolder, overrides: Overrides = None, env: Env = None) -> None:
    """Make camera episodes from ManiSkill trajectories that have states but no observations."""
    from embodied.config import EnvConfig
    from embodied.config_files import load_setting

    _require_new(out)
    setting = load_setting(EnvConfig(id=env), overrides or [])

    from embodied.data.maniskill_replay import replay

    print(f"Wrote {replay(path, setting.env, out)} episodes to {out}.")


def _require_new(folder: Path) -> None:
    from embodied.spec import InputError

    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists. Choose a new folder with --out.")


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
        sys.exit(1 if isinstance(error, TrainingError) else 2)
