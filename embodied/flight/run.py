"""A quadrotor's run: train, test, save and report. Its one stage is `online`."""

import hashlib
from pathlib import Path

from embodied import files, machine, run_folder
from embodied.flight.config import FlightConfig
from embodied.flight.evaluation import fly
from embodied.flight.record import FlightRecord, FlightScore
from embodied.flight.training import FlightSchool, untrained
from embodied.journal import Journal
from embodied.monitor import Monitor
from embodied.report.flight import write_report
from embodied.seeds import seed_torch
from policies.saving import save_policy
from sims import QUADROTOR_IDS
from sims.quadrotor.airframe import Airframe

STAGE = "online"
POINTS_PER_CURVE = 100


def train(
    config: FlightConfig, airframe: Airframe, folder: Path, cores: int
) -> tuple[FlightScore, float]:
    """Start or resume the run in `folder`. Returns its test, and the seconds of training."""
    machine.use(config.device, cores)
    fingerprint = hashlib.sha256(airframe.model_dump_json().encode()).hexdigest()
    stage, ppo = folder / "stages" / STAGE, config.ppo
    with run_folder.claim(folder, config, fingerprint), Monitor(folder / "tensorboard") as monitor:
        seed_torch(config.seed, "policy")
        policy = untrained(airframe, config.actor).to(config.device)
        school = FlightSchool(policy, airframe, config)
        journal = Journal(stage / "checkpoint.safetensors", config.seed, STAGE)
        journal.track("school", school)
        for number in journal.loop("iterations", ppo.iterations):
            metrics = school.iterate(number)
            if (ppo.iterations - 1 - number) % max(ppo.iterations // POINTS_PER_CURVE, 1) == 0:
                steps = (number + 1) * ppo.vehicles * ppo.horizon
                journal.add_points(metrics, steps)
                monitor.record(STAGE, metrics, steps)
                monitor.progress(STAGE, number + 1, ppo.iterations)
        seconds = journal.once("seconds", lambda: journal.seconds)
        journal.save()

        flights = fly(policy.cpu(), airframe, config.task, config.episodes, config.seed)
        for place in (stage / "policy", folder / "policy"):
            if not place.exists():
                with files.new_folder(place) as draft:
                    save_policy(policy, draft)
                    FlightRecord(airframe=airframe, task=config.task, score=flights.score).write(
                        draft
                    )

        cost = {"env_steps": ppo.iterations * ppo.vehicles * ppo.horizon, "seconds": seconds}
        summary = {
            "format_version": run_folder.FORMAT_VERSION,
            "env": QUADROTOR_IDS[config.task],
            "seed": config.seed,
            "machine": f"{config.device}, cores: {cores}",
            "stages": [{"name": STAGE, **flights.score.model_dump(mode="json"), **cost}],
            **cost,
        }
        files.write_json(folder / "summary.json", summary)
        write_report(folder, config, airframe, summary, flights, journal.curves)
    return flights.score, seconds
