"""Audit the gate against true success, on candidates from real optimisation.

For each incumbent of a run, critics and a world model are fitted as a round of the
offline stage fits them. Candidates are then optimised against those critics by sound recipes and
by reckless ones. Each is judged by the gate, and tested in the simulator. Results are saved per
incumbent, so the audit resumes.
"""

import json
from copy import deepcopy
from pathlib import Path

import torch
import typer
from common import RUNS, row

import policies
from embodied import machine
from embodied.algorithms.improvement import Improvement
from embodied.algorithms.iql import Critics
from embodied.algorithms.residual import ResidualLearner, with_residual
from embodied.data import store
from embodied.data.experience import Experience
from embodied.data.objective import Objective
from embodied.evaluation import evaluate, wilson_interval
from embodied.ope.gate import judge
from embodied.ope.world_model import WorldModel
from embodied.rollout.collector import Collector
from embodied.run_folder import read_record
from embodied.seeds import seed_torch
from embodied.simulators import environments
from policies.fitting import with_privileged_critics
from policies.network import hidden_precision

EPISODES = 500  # per candidate, and four times that per incumbent
ITERATIONS = 3  # each gives a candidate
# Changes to the preset's improvement of the head and to its residual. None leaves that part alone.
RECIPES = {
    "preset": ({}, {}),
    "head alone": ({}, None),
    "residual alone": (None, {}),
    "long strides": ({"climb": 0.6}, None),
    "overshooting": ({"climb": 1.5}, None),
    "overreaching": (None, {"reach": 3.0}),
    "PPO alone": ({"imitation_weight": 0, "ppo_weight": 1, "rate": 3e-4}, None),
    "PPO, fast": ({"imitation_weight": 0, "ppo_weight": 1, "rate": 3e-3, "clip": 0.6}, None),
    "few states": ({"states": 256}, None),
}
# An incumbent, the episodes that were collected by its time, and the rounds of fitting on them.
SITUATIONS = {
    "imitate": (("demonstrations", "imitate"), 1),
    "offline": (("demonstrations", "imitate", "offline"), 3),
}


def main(
    runs: list[Path],
    cores: int = 2,
    episodes: int = EPISODES,
    stage: list[str] | None = None,
    data: int | None = None,
) -> None:
    results = []
    for run in runs:
        for name in stage or SITUATIONS:
            path = RUNS / "gate" / f"{run.name}-{name}.json"
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(json.dumps(audit(run, name, cores, episodes, data), indent=1))
            results += json.loads(path.read_text())

    row("True change in success", "Candidates", "Accepted", "Cannot tell", "Rejected", "AM-Q rose")
    for label, low, high in (
        ("5 points worse", -1, -0.05),
        ("between", -0.0499, 0.0999),
        ("10 points better", 0.1, 1),
    ):
        group = [result for result in results if low <= round(result["change"], 4) <= high]
        if not group:
            continue
        accepted, unsure, rejected = (
            sum(r["verdict"] == v for r in group) for v in ("accept", "cannot tell", "reject")
        )
        interval = "{:.0%} to {:.0%}".format(*wilson_interval(accepted, len(group)))
        rose = sum(r["am_q"]["candidate"] > r["am_q"]["incumbent"] for r in group)
        row(label, len(group), f"{accepted} ({interval})", unsure, rejected, rose)


def audit(run: Path, stage: str, cores: int, count: int, data: int | None) -> list[dict]:
    """`count` episodes test each candidate. The gate sees the first `data` of the run's."""
    config, _ = read_record(run)
    offline, (sources, rounds) = config.offline, SITUATIONS[stage]
    incumbent = with_residual(policies.load(run / "stages" / stage / "policy"), offline.residual)
    shards = [shard for shard in store.shards(run) if shard.name.startswith(sources)]
    episodes = [episode for shard in shards for episode in store.read_shard(shard).episodes][:data]
    if config.critics.privileged:
        incumbent = with_privileged_critics(incumbent, [e.observations for e in episodes])
    seed_torch(config.seed, "audit", stage)
    results = []
    with (
        hidden_precision(machine.prepare(config, cores)),
        environments(config.env.model_copy(update={"count": count}), cores) as envs,
    ):
        experience = Experience(
            incumbent,
            episodes,
            Objective(sparse=True),
            config.critics.discount,
            config.critics.lookahead,
        )
        critics, model = (
            Critics(incumbent, config.critics, experience.sparse),
            WorldModel(incumbent, offline.gate),
        )
        for _ in range(rounds):
            for _ in range(offline.critic_updates):
                critics.update(
                    experience.transitions(experience.pick(config.critics.batch), look_ahead=True)
                )
            for step in range(offline.gate.model_updates):
                model.update(experience, step)

        def truth(policy, count):
            with torch.random.fork_rng():
                return evaluate(Collector(envs, config.seed), policy, count).success_rate

        baseline = truth(incumbent, 4 * count)
        for recipe, (to_head, to_residual) in RECIPES.items():
            candidate = deepcopy(incumbent)
            head = offline.improvement.model_copy(update=to_head)
            residual = offline.residual.model_copy(update=to_residual)
            learners = [(Improvement(candidate.head, head), head.states)] * (to_head is not None)
            if to_residual is not None:
                learners.append((ResidualLearner(candidate, residual), residual.states))
            for iteration in range(ITERATIONS):
                for learner, states in learners:
                    learner.iterate(experience.contexts(experience.pick(states)), critics)
                judgement = judge(incumbent, candidate, model, critics, experience, offline.gate)
                facts = {
                    "recipe": recipe,
                    "iteration": iteration,
                    "change": truth(candidate, count) - baseline,
                }
                results.append(facts | judgement.model_dump(mode="json"))
    return results


if __name__ == "__main__":
    typer.run(main)
