"""Gets a VLA ready for each stage, and finds how much of a batch fits in memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from embodied.data.sights import fit_summary, sampled_entries
from embodied.spec import TrainingError
from embodied.stages.session import Session
from policies.config import TuningConfig
from policies.heads import ScoringHead
from policies.network import is_out_of_memory
from policies.vla.policy import VlaPolicy
from policies.vla.prefixes import Sight, Source

# Of the weights that learn: heads, Adam's two moments for each optimiser, gradients and their sum.
COPIES, COPIES_OFFLINE = 7, 11
LARGEST = 1024


def for_stage(session: Session, policy: VlaPolicy, tuning: TuningConfig) -> VlaPolicy:
    """Off-policy critics keep what they were told of old episodes, so there the backbone rests."""
    online, journal = session.config.online, session.journal
    method = online.method if session.name == "online" else session.name
    if method not in ("imitate", "dagger", "ppo", "grpo"):
        tuning = tuning.model_copy(update={"part": "head"})
    policy = policy.tuned(tuning)
    if session.name in ("offline", "online") and not policy.summary.fitted:
        journal.track("summary", torch.nn.ModuleList([policy.summary, policy.encoder]))
        journal.once("summary", fit_summary, policy, session.episodes)
    if session.name == "imitate" and not session.config.start:
        policy.vla.whiten(sampled_entries(policy, session.episodes))
    journal.reseed("start")
    return policy


def after_a_trial(policy: VlaPolicy, tuning: TuningConfig, offline: bool = True) -> TuningConfig:
    """Takes gradients for one sample and for two, to measure a sample's activations."""
    policy = policy.tuned(tuning.model_copy(update={"micro_batch": 1}))
    head, features = policy.head, policy.interface.features
    assert isinstance(head, ScoringHead)
    images = [np.zeros(features[name], np.uint8) for name in policy.cameras]
    sight = Sight(np.zeros(policy.state_size, np.float32), images, "Go.")
    source = Source(2, lambda _: sight)
    learning = [weight for weight in head.parameters() if weight.requires_grad]

    def activations(count: int) -> int:
        sizes = {}

        def note(tensor: torch.Tensor) -> torch.Tensor:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        context = source.pointers(policy.device)[:count]
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            loss = head.loss(context, head.noise(context))
        torch.autograd.grad(loss, learning, materialize_grads=True)
        return sum(sizes.values())

    with torch.random.fork_rng(devices=[policy.device] if policy.device.type == "cuda" else []):
        each = activations(2) - activations(1)
    if tuning.micro_batch:
        return tuning
    copies = COPIES_OFFLINE if offline else COPIES
    room = _free_bytes(policy.device) - (copies - 1) * sum(weight.nbytes for weight in learning)
    room -= 1e9 * tuning.cache_gb
    # The backward pass needs as much again, and a real instruction is longer than this one.
    fitting = int(room / (4 * each))
    return tuning.model_copy(
        update={"micro_batch": min(2 ** (max(fitting, 1).bit_length() - 1), LARGEST)}
    )


@contextmanager
def advice_on_memory(tuning: TuningConfig) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        half = max((tuning.micro_batch or 1) // 2, 1)
        raise TrainingError(
            f"Memory ran out. Run the same command with tuning.micro_batch={half}, and it resumes. "
            "So it does with tuning.checkpointing=true, or a lower tuning.cache_gb."
        ) from error


def _free_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + unused
    import psutil

    return psutil.virtual_memory().available
