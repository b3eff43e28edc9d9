"""Consistency distillation to one step, in RL-100's form.

From the same noise, the student must land where the teacher's whole sampler and refiner land.
"""

import torch
from torch import Tensor

from embodied.algorithms.optimiser import Learner, Optimiser, warm_cosine
from embodied.config import DistillConfig
from policies.network import in_blocks
from policies.policy import Policy


class Distillation(Learner):
    def __init__(self, teacher: Policy, config: DistillConfig) -> None:
        self._config = config
        self.student = teacher.student(config.width, config.depth)
        self.optimiser = Optimiser.of_head(self.student.head, config.rate)

    def teach(
        self, teacher: Policy, contexts: Tensor, lesson: int | None = None
    ) -> dict[str, float]:
        """Learn its answers at some of `contexts`. Numbered lessons anneal the learning rate."""
        config = self._config
        if teacher.sensors and self.student.sensors:  # the online stage may train them
            self.student.sensors.load_state_dict(teacher.sensors.state_dict())
        contexts = contexts[torch.randint(len(contexts), (config.states,))]
        noise = teacher.head.noise(contexts)
        answers = in_blocks(teacher.draw, contexts, noise)

        def distance(rows: Tensor) -> Tensor:
            # Unsquared, so that where the teacher switches behaviour the student picks a side.
            return (
                (self.student.draw(contexts[rows], noise[rows]) - answers[rows]).norm(dim=1).mean()
            )

        for step in range(config.updates):
            rows = torch.randint(len(contexts), (config.batch,), device=contexts.device)
            pace = 0.5
            if lesson is not None:
                pace = warm_cosine(lesson * config.updates + step, config.lessons * config.updates)
            loss = self.optimiser.step_on(rows, distance, pace)
        return {"distillation_loss": loss}
