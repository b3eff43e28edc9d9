"""`policy.onnx`: from observations to actions in the environment's units, for any batch size."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from embodied.export import probes
from embodied.spec.errors import needs_extra
from policies.flight import FlightPolicy
from policies.policy import Policy


class _ByFeature(nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, *inputs: Tensor) -> Tensor:
        """The states, then the prepared frames, then the noise."""
        policy, (*features, noise) = self.policy, inputs
        count = len(policy.state_features)
        states = policy.states(
            dict(zip(policy.state_features, features, strict=False)), features[0].shape[:2]
        )
        names = policy.sensors.names if policy.sensors else ()
        frames = {
            n: values.flatten(0, 1) for n, values in zip(names, features[count:], strict=True)
        }
        return policy(policy.perceive_prepared(states, frames), noise)


@torch.no_grad()
def write(policy: Policy | FlightPolicy, folder: Path) -> list[str]:
    """Returns what to tell the user."""
    with needs_extra("onnx", "ONNX"):
        import onnxruntime
        import onnxscript  # noqa: F401

    module: nn.Module
    if isinstance(policy, FlightPolicy):
        observations = probes.flight()
        _, memory = policy(observations.roll(1, 0), policy.blank_memory(len(observations)))
        inputs = {"observation": observations, "memory": memory.contiguous()}
        module, outputs = policy, ["motors", "next_memory"]
        expected = torch.cat(policy(*inputs.values()), 1)
    else:
        windows, noise = probes.decisions(policy)
        frames = probes.frames(policy)
        expected = policy(policy.perceive_prepared(windows, frames), noise)
        inputs = policy.split_features(windows)
        inputs |= {name: values.unflatten(0, windows.shape[:2]) for name, values in frames.items()}
        inputs["noise"] = noise
        module, outputs = _ByFeature(policy), ["actions"]

    examples = tuple(values.contiguous() for values in inputs.values())
    shapes = torch.export.ShapesCollection()
    for example in examples:
        shapes[example] = {0: torch.export.Dim("batch")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # of the exporter's own internals
        exported = torch.onnx.export(
            module.eval(),
            examples,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=shapes.dynamic_shapes(module, examples),
            verbose=False,
        )
    assert exported is not None
    for node in exported.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    folder.mkdir(parents=True, exist_ok=True)
    exported.save(folder / "policy.onnx", external_data=False)

    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    found = session.run(None, {name: x.numpy() for name, x in zip(inputs, examples, strict=True)})
    joined = torch.cat([torch.from_numpy(values) for values in found], 1).numpy()
    signature = ", ".join(f"{entry.name} {entry.shape}" for entry in session.get_inputs())
    return [f"Inputs: {signature}.", probes.agreement("onnxruntime", policy, joined, expected)]
