import numpy as np
import torch

from sims.clouds import from_depths, from_depths_on_cpu


def test_both_forms_pick_the_same_points():
    depths, rays, poses = torch.rand(6, 200), torch.randn(2, 3, 200), torch.randn(6, 3, 4) / 2
    depths[:, ::3] = depths[4] = 0
    box = np.float32([[-1] * 3, [1] * 3])
    found = from_depths_on_cpu(depths.numpy(), rays.numpy(), poses.numpy(), box, 16)
    expected = from_depths(depths, rays.repeat(3, 1, 1), poses, box.tolist(), 16)
    assert np.allclose(found, expected, atol=1e-6, equal_nan=True)
    assert np.isnan(found).any((1, 2)).tolist() == [False] * 4 + [True, False]
