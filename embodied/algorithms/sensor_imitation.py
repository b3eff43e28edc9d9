"""Behaviour cloning that trains the sensors' encoders with the head. RL then freezes them."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from embodied.algorithms.imitation import averaging_share
from embodied.algorithms.optimiser import Learner, Optimiser, following, warm_cosine
from embodied.algorithms.reconstruction import Reconstruction
from embodied.config import WholeImitationConfig
from embodied.data.demonstrations import FORESIGHT, Batch, Demonstrations
from policies.heads import DenoisingHead
from policies.network import ContextSpec, Network
from policies.policy import Policy


class SensorImitation(Learner):
    """Trains a copy of `policy`. The policy itself holds the average."""

    def __init__(self, policy: Policy, config: WholeImitationConfig) -> None:
        self._config = config
        self.average, self.current = policy, deepcopy(policy)
        self.follow = following(self.average, self.current)
        sensors, encoder = self.current.sensors, policy.encoder
        assert sensors is not None
        pose_size = encoder.pose_size - sensors.size
        self.seers = nn.ModuleList(
            Network(ContextSpec(part.size, 0), pose_size, len(FORESIGHT) * pose_size, 128, 2)
            for _, part in sensors.items()
            if config.sensors.foresight and pose_size
        ).to(policy.device)
        self.decoders = nn.ModuleList(
            Reconstruction(part, pose_size)
            for _, part in sensors.items()
            if config.sensors.reconstruction
        ).to(policy.device)
        trained = nn.ModuleList([self.current, self.seers, self.decoders])
        self.optimiser = Optimiser(trained, config.rate, config.weight_decay, sensors.pretrained())

    def update(self, demonstrations: Demonstrations, step: int) -> dict[str, float]:
        losses = self._losses(demonstrations.draw(self._config.sensors.batch))
        pace = warm_cosine(step, self._config.updates)
        self.optimiser.step(torch.stack([*losses.values()]).sum(), pace)
        self.follow(averaging_share(step, self._config))
        return {f"{name}_loss": loss.item() for name, loss in losses.items()}

    def _losses(self, batch: Batch) -> dict[str, Tensor]:
        policy, config = self.current, self._config.sensors
        sensors, head = policy.sensors, policy.head
        assert sensors is not None
        assert isinstance(head, DenoisingHead)
        states = batch.states.flatten(0, 1)
        poses = policy.encoder.pose(states)
        frames = {name: part.augment(batch.frames[name]) for name, part in sensors.items()}
        views = sensors.views(frames, states)

        losses = {}
        latest = [view.unflatten(0, batch.states.shape[:2])[:, -1] for view in views.values()]
        if self.seers:
            # Where the robot goes next shows where things are, so the encoders learn to find them.
            now = policy.encoder.pose(batch.states[:, -1])
            changes = (policy.encoder.pose(batch.futures) - now[:, None]).flatten(1)
            guesses = [seer(view, now) for seer, view in zip(self.seers, latest, strict=True)]
            errors = [F.smooth_l1_loss(guess, changes, beta=0.1) for guess in guesses]
            losses["foresight"] = config.foresight * torch.stack(errors).mean()
        if self.decoders:
            pairs = zip(self.decoders, sensors.names, strict=True)
            errors = [decoder(views[name], frames[name], poses) for decoder, name in pairs]
            losses["reconstruction"] = config.reconstruction * torch.stack(errors).mean()
        if sensors.spare:
            views, losses["masked_view"] = self._with_lost_cameras(views, poses, len(batch.states))

        sensed = torch.cat([*views.values()], 1).unflatten(0, batch.states.shape[:2])
        context, _ = policy.encode(torch.cat([batch.states, sensed], 2))
        # The head costs far less than the encoders, so each sample meets several noises.
        draws = max(self._config.batch // config.batch, 1)
        repeated = (rows.repeat(draws, 1) for rows in (context, batch.chunks, batch.taught))
        return losses | {"imitation": head.loss(*repeated)}

    def _with_lost_cameras(
        self, views: dict[str, Tensor], poses: Tensor, count: int
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Some samples have one camera's features replaced by the guess that stands in for them."""
        sensors, share = self.current.sensors, self.current.config.images.masking
        assert sensors is not None
        fixed = {name: view.detach() for name, view in views.items()}
        lost = (torch.rand(count, device=poses.device) / share * len(sensors.spare)).floor()
        lost = lost.repeat_interleave(len(poses) // count)[:, None]
        masked, errors = dict(views), []
        for index, name in enumerate(sensors.spare):
            guess = sensors.guess(name, fixed, poses)
            masked[name] = torch.where(lost == index, guess, views[name])
            errors.append(F.mse_loss(guess, fixed[name]))
        return masked, 0.1 * torch.stack(errors).mean()
