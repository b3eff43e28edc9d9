"""A policy as a station's pilot, and the one file in which a learner sends it."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save

from embodied.algorithms.iql import Critics
from embodied.config import ClassifierConfig, CollectionConfig, Config, CriticConfig
from embodied.rewards.classifier import SuccessClassifier
from embodied.rollout.drivers import BestOfN, Deployed, Sampled
from embodied.spec import InputError, Observations
from embodied.spec.observations import TASK
from policies.policy import Blueprint
from policies.saving import restore

_DESCRIPTION = "description"


class TorchPilot:
    def __init__(self, driver: Deployed, task: str | None) -> None:
        if driver.reads_words and not task:
            raise InputError("A VLA needs an instruction: give the robot's map a task.")
        self._driver, self.history = driver, driver.history
        self._words = {TASK: np.array([[task]], object)} if driver.reads_words else {}
        self.steps, self.interface = driver.policy.config.execute, driver.policy.interface
        self.episode = 0  # on which the boldness of exploration depends

    def plan(self, window: Sequence[Observations]) -> np.ndarray:
        stacked = {
            name: np.stack([seen[name] for seen in window])[None]
            for name in self.interface.features
        }
        return self._driver(np.array([self.episode]), stacked | self._words)[0]


def pack(driver: Deployed, classifier: SuccessClassifier | None, config: Config) -> bytes:
    critics = driver.critics if isinstance(driver, BestOfN) else None
    description = {
        "blueprint": driver.policy.blueprint.model_dump(mode="json"),
        "sampled": isinstance(driver, Sampled),
        "critics": critics and [config.critics.model_dump(), critics.q.sparse],
        "collection": config.collection.model_dump(),
        "classifier": classifier and classifier.config.model_dump(),
    }
    parts = {
        "policy": driver.policy.stored(),
        "critics": critics.slow_q.state_dict() if critics else {},
        "classifier": classifier.state_dict() if classifier else {},
    }
    tensors = {
        f"{name}:{key}": value.cpu().clone(memory_format=torch.contiguous_format)
        for name, part in parts.items()
        for key, value in part.items()
    }
    return save(
        tensors
        | {_DESCRIPTION: torch.tensor(list(json.dumps(description).encode()), dtype=torch.uint8)}
    )


def unpack(content: bytes, device: str, task: str | None) -> tuple[TorchPilot, Any]:
    """The pilot, and a function that recognises success in one observation, or `None`."""
    tensors = load(content)
    told = json.loads(tensors.pop(_DESCRIPTION).numpy().tobytes())

    def part(name: str) -> dict[str, torch.Tensor]:
        return {
            key.partition(":")[2]: x for key, x in tensors.items() if key.startswith(f"{name}:")
        }

    policy = restore(Blueprint.model_validate(told["blueprint"]), part("policy")).to(device)
    driver = Sampled(policy) if told["sampled"] else Deployed(policy)
    if told["critics"]:
        critics = Critics(
            policy, CriticConfig.model_validate(told["critics"][0]), told["critics"][1]
        )
        critics.slow_q.load_state_dict(part("critics"))
        driver = BestOfN(policy, critics, CollectionConfig.model_validate(told["collection"]))
    if not told["classifier"]:
        return TorchPilot(driver, task), None
    classifier = SuccessClassifier(policy, ClassifierConfig.model_validate(told["classifier"]))
    classifier.load_state_dict(part("classifier"))
    return TorchPilot(driver, task), partial(_recognises, classifier)


def _recognises(classifier: SuccessClassifier, seen: Observations) -> bool:
    return bool(
        classifier.recognises({name: np.array([values]) for name, values in seen.items()})[0]
    )
