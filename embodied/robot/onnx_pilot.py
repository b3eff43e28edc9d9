"""An exported policy as a station's pilot, with no torch."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from embodied.spec import InputError, Interface, Kind, Observations
from policies.config import PolicyConfig

MODEL = "policy.onnx"


class OnnxPilot:
    def __init__(self, folder: Path) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise InputError("An ONNX policy needs onnxruntime: pip install onnxruntime") from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the control loop and the relay need the other cores
        try:
            description = json.loads((folder / "policy.json").read_bytes())
            self.interface = Interface.model_validate(description["interface"])
            config = PolicyConfig.model_validate(description["config"])
            self._session = onnxruntime.InferenceSession(folder / MODEL, options)
        except Exception as error:  # onnxruntime's errors have no base of their own
            raise InputError(
                f"{folder} is not the whole export of an arm's policy: {error}"
            ) from error
        self.history, self.steps, self._points = config.history, config.execute, config.points
        self._shapes = {entry.name: entry.shape[1:] for entry in self._session.get_inputs()}
        self._images = self.interface.of_kind(Kind.IMAGE)
        self._clouds = self.interface.of_kind(Kind.POINTS)
        self._rng = np.random.default_rng()

    def plan(self, window: Sequence[Observations], noise: np.ndarray | None = None) -> np.ndarray:
        inputs = {
            name: np.stack([self._prepared(name, seen[name]) for seen in window])[None]
            for name in self.interface.features
        }
        if "noise" in self._shapes:
            drawn = self._rng.standard_normal((1, *self._shapes["noise"]), np.float32)
            inputs["noise"] = drawn if noise is None else noise
        actions: np.ndarray = self._session.run(None, inputs)[0][0]
        return actions

    def _prepared(self, name: str, values: np.ndarray) -> np.ndarray:
        if name in self._images:  # torch's antialiased resizing is modelled on Pillow's
            _, height, width, _ = self._shapes[name]
            return np.asarray(
                Image.fromarray(values).resize((width, height), Image.Resampling.BILINEAR)
            )
        if name in self._clouds:
            from policies.sensors.sampling import crop_box, farthest_points

            cloud = np.ascontiguousarray(values[None, :, :3], np.float32)
            return farthest_points(cloud, *crop_box(self._points), self._points.count)[0]
        return values
