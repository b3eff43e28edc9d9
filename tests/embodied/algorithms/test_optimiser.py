from copy import deepcopy

import pytest
import torch
from torch import nn

from embodied.algorithms.optimiser import Optimiser
from embodied.spec import TrainingError


def test_steps_equal_torchs_adamw_with_clipping():
    ours = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 2))
    theirs = deepcopy(ours)
    optimiser = Optimiser(ours, rate=0.02, weight_decay=0.1)
    reference = torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=0.1)
    for scale in (0.01, 100, 1, 0.1, 30):
        inputs = torch.randn(5, 3)
        optimiser.step(scale * ours(inputs).square().mean(), pace=0.5)
        reference.zero_grad()
        (scale * theirs(inputs).square().mean()).backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_gradient_that_is_not_finite_leaves_the_weights_alone():
    layer = nn.Linear(1, 1)
    before = deepcopy(layer.state_dict())
    with pytest.raises(TrainingError, match="not finite"):
        Optimiser(layer, 0.1).step(layer(torch.tensor([torch.inf])).sum())
    torch.testing.assert_close(layer.state_dict(), before)
