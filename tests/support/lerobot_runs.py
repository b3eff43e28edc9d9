"""lerobot alone opens a checkpoint and drives `Told`. It prints the share of successes."""

import sys

import torch
import toy
from lerobot.policies.factory import make_pre_post_processors
from lerobot.policies.smolvla.modeling_smolvla import SmolVLAPolicy

policy = SmolVLAPolicy.from_pretrained(sys.argv[1], strict=True)
before, after = make_pre_post_processors(policy.config, sys.argv[1])
env, successes = toy.Told(), 0
for seed in range(12):
    seen, _ = env.reset(seed=seed)
    policy.reset()
    for _ in range(4):
        batch = {
            "observation.state": torch.tensor(seen["agent_pos"]),
            "observation.image": torch.tensor(seen["pixels"]).permute(2, 0, 1) / 255,
            "task": seen["task"],
        }
        seen, *_, info = env.step(after(policy.select_action(before(batch)))[0].numpy())
    successes += info["is_success"]
print(successes / 12)
