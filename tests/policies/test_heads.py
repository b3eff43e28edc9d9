import pytest
import torch
from diffusers import DDIMScheduler

from embodied.algorithms.imitation import Imitation
from embodied.config import ImitationConfig
from policies.config import Exploration, PolicyConfig
from policies.heads import HEADS
from policies.network import ContextSpec


def make(name, horizon=3, **settings):
    config = PolicyConfig(head=name, horizon=horizon, execute=1, width=64, depth=3, **settings)
    return HEADS[name](config, ContextSpec(4, 2), action_size=1)


def ddim(schedule, steps):
    scheduler = DDIMScheduler(
        100,
        beta_schedule=schedule,
        rescale_betas_zero_snr=schedule == "linear",
        prediction_type="v_prediction",
        timestep_spacing="trailing",
        clip_sample=False,
    )
    scheduler.set_timesteps(steps)
    return scheduler


def velocity(head, context, x, timestep):
    return head.velocity(context, x, torch.full((len(x), 1), (timestep + 1) / 100))


@pytest.mark.parametrize("schedule", ["squaredcos_cap_v2", "linear"])
@pytest.mark.parametrize("steps", [1, 5, 10])
def test_the_sampler_equals_diffusers_ddim(schedule, steps):
    head, scheduler = make("diffusion", schedule=schedule, steps=steps), ddim(schedule, steps)
    context, noise = torch.randn(6, 4), torch.randn(6, 3)
    x = noise
    for t in scheduler.timesteps:
        x = scheduler.step(velocity(head, context, x, t), t, x).prev_sample
    torch.testing.assert_close(head(context, noise), x, atol=1e-4, rtol=1e-4)


def test_log_probabilities_are_those_of_diffusers_stochastic_ddim():
    head, scheduler = make("diffusion"), ddim("squaredcos_cap_v2", 10)
    context = torch.randn(6, 4)
    path = head.explore(context, Exploration(eta=0.7, min_std=0.01, max_std=1))
    for step, t in enumerate(scheduler.timesteps):
        x = path.points[:, step]
        mean, shifted = (
            scheduler.step(velocity(head, context, x, t), t, x, 0.7, variance_noise=z).prev_sample
            for z in (torch.zeros_like(x), torch.ones_like(x))
        )
        normal = torch.distributions.Normal(mean, (shifted - mean).clamp_min(0.01))
        expected = normal.log_prob(path.points[:, step + 1])
        torch.testing.assert_close(path.log_probs[:, step], expected, atol=2e-3, rtol=1e-3)


def test_the_flow_sampler_is_eulers_method():
    head, context, noise = make("flow", steps=4), torch.randn(6, 4), torch.randn(6, 3)
    x = noise
    for time in (1, 0.75, 0.5, 0.25):
        x = x - 0.25 * head.velocity(context, x, torch.full((6, 1), time))
    torch.testing.assert_close(head(context, noise), x)


@pytest.mark.parametrize("name", ["diffusion", "flow"])
def test_imitation_keeps_two_behaviours_apart(name):
    head, contexts = make(name, horizon=1), torch.zeros(400, 4)
    chunks = torch.tensor([[-1.0], [1.0]]).repeat(200, 1)
    learner = Imitation(head, ImitationConfig(updates=600, batch=128))
    for step in range(600):
        learner.update(contexts, chunks, torch.ones_like(chunks), step)
    explored = head.explore(contexts, Exploration(min_std=0.02)).points[:, -1]
    for drawn in (head(contexts, head.noise(contexts)), explored):
        assert ((drawn.abs() - 1).abs() < 0.2).float().mean() > 0.9
        assert 0.35 < (drawn > 0).float().mean() < 0.65
