"""All of a policy's sensors. A camera that is lost is filled in from the rest (MFSC)."""

from collections.abc import Iterator, Mapping
from typing import cast

import torch
from torch import Tensor, nn

from embodied.spec import Interface, Kind
from policies.config import PolicyConfig
from policies.network import ContextSpec, Network
from policies.sensors.backbone import Backbone, BackboneSpec
from policies.sensors.base import SensorEncoder
from policies.sensors.images import ImageEncoder, SmallCnn, prepared_shape
from policies.sensors.points import PointEncoder


class Sensors(nn.Module):
    def __init__(
        self, encoders: Mapping[str, SensorEncoder], spare: tuple[str, ...], pose_size: int
    ) -> None:
        """Any one of the features in `spare` may be missing."""
        super().__init__()
        self.names, self.spare = tuple(encoders), spare
        self.encoders = nn.ModuleList(encoders.values())
        self.size = sum(encoder.size for encoder in encoders.values())
        self.fillers = nn.ModuleList(
            Network(ContextSpec(pose_size, 0), self.size - self[name].size, self[name].size, 128, 2)
            for name in spare
        )

    @classmethod
    def build(
        cls,
        interface: Interface,
        config: PolicyConfig,
        backbone: BackboneSpec | None,
        pose_size: int,
    ) -> Sensors:
        cameras, images = interface.of_kind(Kind.IMAGE), config.images
        shared = Backbone(backbone, images.tune) if backbone else None
        encoders: dict[str, SensorEncoder] = {}
        for name, shape in cameras.items():
            small = prepared_shape(shape, images)
            trunk = shared.tried_on(small) if shared else SmallCnn(images.channels)
            encoders[name] = ImageEncoder(small, images, trunk, trunk.channels)
        encoders |= {name: PointEncoder(config.points) for name in interface.of_kind(Kind.POINTS)}
        return cls(
            encoders, tuple(cameras) if images.masking and len(encoders) > 1 else (), pose_size
        )

    def __getitem__(self, name: str) -> SensorEncoder:
        return cast(SensorEncoder, self.encoders[self.names.index(name)])

    def items(self) -> list[tuple[str, SensorEncoder]]:
        return [(name, self[name]) for name in self.names]

    def pretrained(self) -> Iterator[nn.Parameter]:
        for module in self.modules():
            if isinstance(module, Backbone):
                yield from module.parameters()

    def views(self, frames: Mapping[str, Tensor], states: Tensor) -> dict[str, Tensor]:
        """Of those prepared frames that are given."""
        return {name: self[name](frames[name], states) for name in self.names if name in frames}

    def guess(self, name: str, views: Mapping[str, Tensor], poses: Tensor) -> Tensor:
        """What the camera `name` would have given."""
        others = [views[other] for other in self.names if other != name]
        return self.fillers[self.spare.index(name)](poses, *others)

    def forward(self, frames: Mapping[str, Tensor], states: Tensor, poses: Tensor) -> Tensor:
        views = self.views(frames, states)
        return torch.cat(
            [views[n] if n in views else self.guess(n, views, poses) for n in self.names], 1
        )
