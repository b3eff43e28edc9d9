"""One RL iteration on SmolVLA with a frozen backbone, beside the same work through lerobot's calls.

Both draw a Flow-SDE path at each recorded observation, and then make PPO's updates on those paths.
lerobot has no RL for it, so its side is `sample_actions`' passes and its training pass, which run
the backbone each time. Neither scores the paths again before it learns. The simulator is left out,
since it is the same for both.
"""

import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import typer
from common import row

from embodied import machine
from embodied.algorithms.ppo import ClippedUpdate, Decisions, clipped_loss
from embodied.config_files import load_config
from embodied.data.frames import blocks
from embodied.inputs import gather
from embodied.rollout.collector import Collector
from embodied.simulators import environments
from embodied.spec.observations import TASK
from policies.fitting import untrained
from policies.network import hidden_autocast, hidden_precision
from policies.vla.flow import MASK, TOKENS


def main(
    settings: list[str] = typer.Argument(None, metavar="[key=value ...]"),  # noqa: B008
    decisions: int = 64,
    cores: int = 1,
) -> None:
    config = load_config("sort_vla", {}, ["env.count=2", *(settings or [])])
    dtype = machine.prepare(config, cores, large=True)
    with environments(config.env, 1) as envs, TemporaryDirectory() as folder:
        interface = gather(config, envs).interface
        shown = Collector(envs, 0, Path(folder)).demonstrate(2)
        examples = [e.observations for e in shown], [e.actions for e in shown]
        policy = untrained(config.policy, interface, *examples).to(config.device)
        seen = {n: np.concatenate([*blocks(shown[0].observations[n])]) for n in interface.features}
    window = {name: np.resize(x, (decisions, 1, *x.shape[1:])) for name, x in seen.items()}
    window[TASK] = np.full((decisions, 1), shown[0].task, object)
    ppo = config.online.ppo.model_copy(
        update={"batch": min(decisions, 32), "max_kl": 1e9, "rescore": False}
    )
    advantage = torch.randn(decisions, device=policy.device)
    theirs, first = deepcopy(policy), {}

    def ours() -> None:
        with torch.no_grad():
            context = policy.observe(window)[0]
            path = policy.head.explore(context, ppo.exploration)
        executed = torch.full_like(advantage, policy.head.executed)
        episode = Decisions(
            torch.cat([context, context[:1]]), path, executed, *[advantage] * 2, 0, 0
        )
        first.update(ClippedUpdate(policy.head, ppo).improve([episode], advantage))

    def lerobots() -> None:
        own, model = theirs.vla.policy, theirs.vla.policy.model
        optimiser = torch.optim.AdamW([p for p in own.parameters() if p.requires_grad], ppo.rate)

        def inputs(rows: slice) -> tuple:
            batch = {n: torch.tensor(window[n][rows, 0], device=policy.device) for n in seen}
            batch |= {name: batch[name].permute(0, 3, 1, 2) / 255 for name in policy.cameras}
            batch = theirs.vla.processor(batch | {TASK: window[TASK][rows, 0].tolist()})
            return *own.prepare_images(batch), batch[TOKENS], batch[MASK], own.prepare_state(batch)

        batches = [slice(start, start + ppo.batch) for start in range(0, decisions, ppo.batch)]
        with torch.no_grad(), hidden_autocast(policy.device):
            chunks = [model.sample_actions(*inputs(rows)) for rows in batches]
        for _ in range(ppo.epochs):
            for rows, chunk in zip(batches, chunks, strict=True):
                with hidden_autocast(policy.device):
                    log_prob = -model(*inputs(rows), chunk).sum((1, 2))
                clipped_loss(log_prob - log_prob.detach(), advantage[rows], ppo.clip).backward()
                torch.nn.utils.clip_grad_norm_(own.parameters(), 1)
                optimiser.step()
                optimiser.zero_grad()

    def seconds(work: Callable[[], None]) -> float:
        began = time.perf_counter()
        with hidden_precision(dtype):
            work()
        return time.perf_counter() - began

    row("Ours, s", "Through lerobot's calls, s", "Ratio", "Clipped by the first update")
    for _ in range(3):
        one, other = seconds(ours), seconds(lerobots)
        row(f"{one:.2f}", f"{other:.2f}", f"{other / one:.1f}", f"{first['first_clipped']:.1%}")


if __name__ == "__main__":
    typer.run(main)
