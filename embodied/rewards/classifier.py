"""A success classifier on camera frames and the robot's state, as the reward (HIL-SERL)."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from embodied.algorithms.optimiser import Learner, Optimiser, warm_cosine
from embodied.config import ClassifierConfig
from embodied.data.episode import Episode
from embodied.data.frames import Frames, blocks
from embodied.spec import Actor, InputError, Interface, Kind, Observations
from policies.config import ImageConfig, PolicyConfig
from policies.network import ContextSpec, Network, hidden_precision
from policies.policy import Policy
from policies.sensors.fusion import Sensors

MAX_NEGATIVES = 8192
NEAR = 1.0  # s before an episode's end; half of the negatives are drawn from there


class SuccessClassifier(nn.Module):
    """It has encoders of its own, since the policy's change as it learns."""

    def __init__(self, policy: Policy, config: ClassifierConfig) -> None:
        super().__init__()
        self.config, self._states = config, list(policy.state_features)
        cameras = Interface(
            features=policy.interface.of_kind(Kind.IMAGE), action=policy.interface.action
        )
        images = ImageConfig(size=config.size, channels=16, masking=0)
        self.sensors = Sensors.build(cameras, PolicyConfig(images=images), None, 0)
        self.encoder = deepcopy(policy.encoder)
        size = len(self.encoder.end)
        self.network = Network(ContextSpec(size, 0), self.sensors.size, 1, 128, 2)
        self.to(policy.device)

    def prepare(self, seen: Observations) -> dict[str, Tensor]:
        """Features with one leading axis -> the state, and small frames."""
        device = self.network.first.weight.device
        given = {
            n: torch.as_tensor(seen[n], device=device) for n in (*self._states, *self.sensors.names)
        }
        count = len(next(iter(given.values())))
        parts = [given[name].reshape(count, -1) for name in self._states]
        state = torch.cat([torch.empty(count, 0, device=device), *parts], 1).float()
        return {"state": state} | {n: part.prepare(given[n]) for n, part in self.sensors.items()}

    def forward(self, prepared: dict[str, Tensor]) -> Tensor:
        views = self.sensors.views(prepared, prepared["state"])
        # Only what all successes have in common: the rest of the state would be learned by heart.
        context = self.encoder.close_up(self.encoder.pose(prepared["state"]))
        return self.network(context, *views.values())[:, 0]

    @torch.no_grad()
    def recognises(self, seen: Observations) -> np.ndarray:
        with hidden_precision(torch.float32):
            return (self(self.prepare(seen)).sigmoid() > self.config.threshold).cpu().numpy()


def is_marked(episode: Episode) -> bool:
    """Whether a person or the task judged it, and not the classifier."""
    return episode.judged and episode.recognised is None and not episode.interrupted


class Examples(NamedTuple):
    prepared: dict[str, Tensor]
    groups: list[Tensor]  # the rows of successes, of moments just before an end, and of all others


class ClassifierLearner(Learner):
    def __init__(self, classifier: SuccessClassifier) -> None:
        self.classifier = classifier
        self.optimiser = Optimiser(classifier, classifier.config.rate, weight_decay=0.05)

    def examples(self, episodes: Sequence[Episode], rate_hz: float) -> Examples:
        judged = list(filter(is_marked, episodes))
        if not any(episode.succeeded for episode in judged):
            raise InputError("The classifier needs episodes that are marked as successes.")
        share = min(MAX_NEGATIVES / sum(map(len, judged)), 1)
        parts, kinds = [], []
        for episode in judged:
            kind = self._kinds(episode, rate_hz)
            kind[(kind == 2) & (torch.rand(len(kind)).numpy() > share)] = -1
            seen = {name: _rows(values, kind >= 0) for name, values in episode.observations.items()}
            parts.append(self.classifier.prepare(seen))
            kinds.append(torch.from_numpy(kind[kind >= 0]))
        groups = [(torch.cat(kinds) == kind).nonzero()[:, 0] for kind in range(3)]
        prepared = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        return Examples(prepared, [rows for rows in groups if len(rows)])

    def update(self, examples: Examples, updates: int, step: int) -> dict[str, float]:
        config, (positives, *negatives) = self.classifier.config, examples.groups
        counts = [config.batch // 2] + [config.batch // 2 // len(negatives)] * len(negatives)
        draws = zip((positives, *negatives), counts, strict=True)
        rows = torch.cat([group[torch.randint(len(group), (count,))] for group, count in draws])
        batch = {name: values[rows] for name, values in examples.prepared.items()}
        batch |= {name: part.augment(batch[name]) for name, part in self.classifier.sensors.items()}
        logits = self.classifier(batch)
        labels = (torch.arange(len(rows), device=logits.device) < counts[0]).float()
        loss = F.binary_cross_entropy_with_logits(logits, labels)
        return {"classifier_loss": self.optimiser.step(loss, warm_cosine(step, updates))}

    def _kinds(self, episode: Episode, rate_hz: float) -> np.ndarray:
        """Per observation, its group, or -1 for none."""
        steps = np.arange(len(episode) + episode.has_last_observation)
        if not episode.succeeded:
            return np.where(steps[-1] - steps <= NEAR * rate_hz, 1, 2)
        first = steps[-1] if episode.success_step is None else episode.success_step + 1
        # A person presses the key a moment after the success.
        scripted = episode.actors is not None and Actor.SCRIPT in episode.actors
        late = self.classifier.config.lag * rate_hz * (episode.times is not None and not scripted)
        before = first - steps
        return np.select(
            [before <= 0, before <= late, before <= late + NEAR * rate_hz], [0, -1, 1], 2
        )


def _rows(values: np.ndarray | Frames, kept: np.ndarray) -> np.ndarray:
    parts, first = [], 0
    for block in blocks(values):
        some = kept[first : first + len(block)]
        parts.append(block[: len(some)][some])
        first += len(block)
    return np.concatenate(parts)
