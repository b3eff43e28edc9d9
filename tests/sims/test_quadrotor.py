import os
import subprocess
import sys
import types

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from rig import flights
from rotorpy.vehicles.multirotor import Multirotor
from scipy import stats
from scipy.spatial.transform import Rotation

import sims  # noqa: F401
from embodied.spec import InputError
from sims.quadrotor import fields
from sims.quadrotor.airframe import Airframe

HOVER, TRACK = "embodied/QuadrotorHover-v0", "embodied/QuadrotorTrack-v0"


def started(env_id, count, seed=0, **options):
    envs = gymnasium.make_vec(env_id, count, **options)
    envs.reset(seed=seed)
    return envs


def undisturbed(airframe):
    envs = started(HOVER, 1, airframe=airframe)
    envs.write(fields.PUSH, [[0, 0, -9.81, 0, 0, 0]])
    envs.write(fields.BOX, [[1e6]])
    return envs


def states_in_both(airframe, parameters, commands, spin):
    envs, model = undisturbed(airframe), Multirotor(parameters)
    top, turn = parameters["rotor_speed_max"], Rotation.from_rotvec([0.3, -0.5, 1.0])
    state = flights.at_rest(np.full(4, 0.5 * top))
    state |= {"q": turn.as_quat(), "v": np.array([2.0, -1, 1.5]), "w": np.array(spin, float)}
    envs.write(fields.POSITION, [flights.as_vehicle(state)])
    for command in commands:
        envs.step(command[None])
        state = model.step(state, {"cmd_motor_speeds": top * command[flights.TO_ROTORPY]}, 0.01)
    return envs.read(fields.POSITION, 13)[0], flights.as_vehicle(state)


def frame(lag=0.04, drag=(0, 0)):
    sizes = (0.25, 0.09, 2.2, (5e-4, 7e-4, 1.1e-3), lag, 0.011, drag)
    names = "mass_kg arm_length_m max_thrust_n inertia_kg_m2 motor_lag_s yaw_torque_m drag_per_s"
    return Airframe(**dict(zip(names.split(), sizes, strict=True))), flights.parameters_of(*sizes)


@pytest.mark.parametrize("lag", [0.15, 0.02])
def test_a_second_of_tumbling_matches_rotorpy(lag):
    commands = np.random.default_rng(0).uniform(0.4, 0.7, (100, 4))
    ours, theirs = states_in_both(*frame(lag), commands, spin=(3, -2, 4))
    np.testing.assert_allclose(ours, theirs, atol=2e-3)


def test_drag_matches_rotorpy():
    # rotorpy's drag also damps rotation, which ours leaves out, so nothing turns here.
    commands = np.linspace(0.3, 0.9, 100)[:, None].repeat(4, 1)
    ours, theirs = states_in_both(*frame(drag=(0.4, 0.9)), commands, spin=(0, 0, 0))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_the_thrust_curve_and_the_spin_direction_act():
    changes = {"thrust_curve": (0.0, 0.5, 0.5), "front_right_spin": "clockwise"}
    envs = undisturbed(frame()[0].model_copy(update=changes))
    speeds = [0.6, 0.4, 0.6, 0.4]
    envs.write(fields.POSITION, [[0, 0, 0, 1, 0, 0, 0, *[0] * 6, *speeds]])
    envs.step([speeds])
    fast, slow = 2.2 * (0.3 + 0.18), 2.2 * (0.2 + 0.08)
    expected = [0, 0, 2 * (fast + slow) / 0.25 - 9.81, 0, 0, 2 * (fast - slow) * 0.011 / 1.1e-3]
    np.testing.assert_allclose(100 * envs.read(fields.VELOCITY, 6)[0], expected, atol=1e-3)


def test_a_command_arrives_after_its_delay():
    envs = undisturbed("crazyflie_paper")
    envs.write(fields.DELAY, [[2.25]])
    arrived = []
    for _ in range(5):
        envs.step([[0.9] * 4])
        arrived.append(envs.read(fields.COMMAND)[0, 0])
    assert arrived == pytest.approx([0.5, 0.5, 0.8, 0.9, 0.9])


def test_hovering_has_the_papers_starts_disturbances_and_noise():
    envs = gymnasium.make_vec(HOVER, 20_000)
    observation, _ = envs.reset(seed=0)
    state = envs.read(fields.POSITION, 17)
    thrown = state[:, 3] < 1
    assert thrown.mean() == pytest.approx(0.9, abs=0.01)
    assert not state[~thrown, :3].any()
    assert (state[:, 13:] == 0.5).all()

    angles = Rotation.random(200_000, rng=0).magnitude()
    force = 0.027 * (envs.read(fields.PUSH, 3) + np.array([0, 0, 9.81]))
    torque = envs.read(fields.TWIST, 3) * [3.85e-6, 3.85e-6, 5.9675e-6]
    for sample, law in (
        (2 * np.arccos(state[thrown, 3]), angles[angles < np.pi / 2]),
        (state[thrown, :3], stats.uniform(-0.2, 0.4).cdf),
        (state[:, 7:13], stats.uniform(-1, 2).cdf),
        (force, stats.norm(0, 0.027 * 9.81 / 20).cdf),
        (torque, stats.norm(0, 2.65e-5).cdf),
    ):
        assert stats.kstest(sample.flatten(), law).pvalue > 0.001

    noise = np.delete(observation[:, :13] - state[:, :13], range(3, 7), 1)
    np.testing.assert_allclose(noise.std(0), [0.001] * 3 + [0.002] * 6, rtol=0.03)
    np.testing.assert_allclose(np.corrcoef(noise.T), np.eye(9), atol=0.03)


def test_an_episode_ends_at_the_box_or_the_limit_and_the_next_step_restarts_it():
    envs, ended = started(HOVER, 200, max_episode_steps=40), np.zeros(200, bool)
    ages, seen = np.zeros(200), set()
    for _ in range(100):
        _, reward, terminated, truncated, _ = envs.step(np.full((200, 4), 0.6))
        position = np.abs(envs.read(fields.POSITION, 3)).max(1)
        ages = np.where(ended, 0, ages + 1)
        assert (terminated == (position > 0.6)).all()
        assert (truncated == (ages == 40)).all()
        assert (position[ended] <= 0.2).all()
        assert ((reward == 0) == (ended | terminated)).all()
        ended = terminated | truncated
        seen |= set(zip(terminated, truncated, strict=True))
    assert {(True, False), (False, True)} <= seen


def test_a_targets_velocity_and_acceleration_are_its_derivatives():
    envs = started(TRACK, 100)
    envs.write(fields.BOX, np.full((100, 1), 1e6))
    envs.write(fields.FLOOR, np.full((100, 1), -1e6))
    targets = np.array([envs.step(np.zeros((100, 4)))[0][:, 13:22] for _ in range(50)])
    slopes = (targets[2:, :, :6] - targets[:-2, :, :6]) / 0.02
    np.testing.assert_allclose(slopes, targets[1:-1, :, 3:], atol=0.01)
    assert np.abs(targets[..., 6:]).max() > 3


def test_a_grounded_vehicle_stands_until_its_thrust_lifts_it():
    envs = started(TRACK, 100)
    grounded = envs.read(fields.FLOOR)[:, 0] > -100
    start = envs.read(fields.POSITION, 3)[grounded]
    for command, lifted in ((0.0, False), (1.0, True)):
        for _ in range(30):
            envs.step(np.full((100, 4), command))
        assert np.median(envs.read(fields.POSITION, 3)[grounded, 2] > start[:, 2]) == lifted


@pytest.mark.parametrize("env_id", [HOVER, TRACK])
def test_a_seed_decides_an_episode_whatever_the_count_and_the_threads(env_id):
    many, single = started(env_id, 20_001, seed=5, threads=2), gymnasium.make(env_id)
    single.reset(seed=5 + 20_000)
    for _ in range(10):
        observation = many.step(np.full((20_001, 4), 0.7))[0]
        np.testing.assert_array_equal(observation[-1], single.step(np.full(4, 0.7))[0])


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric)")
def test_gymnasiums_checker_passes():
    check_env(gymnasium.make(TRACK).unwrapped)


@pytest.mark.parametrize("actions", [np.zeros((2, 3)), np.full((2, 4), np.nan)])
def test_bad_actions_are_refused(actions):
    with pytest.raises(InputError, match="Actions must"):
        started(HOVER, 2).step(actions)


def test_the_cuda_kernels_compile_for_an_h100(monkeypatch):
    from numba import cuda, float32, int64, typeof

    from sims.quadrotor import cuda as kernels
    from sims.quadrotor.setups import make_setup

    # The compiler asks the device for nothing but its generation.
    device = types.SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    table, setup = float32[:, ::1], typeof(make_setup("track", frame()[0], 500, 1))
    options = {"cc": (9, 0), "fastmath": True, "device": False, "abi": "numba"}
    step, _ = cuda.compile_ptx(kernels.step, (table, int64[:, ::1], setup, table, table), **options)
    coast, _ = cuda.compile_ptx(kernels.coast, (table, int64), **options)
    assert ".entry" in step
    assert ".f64" not in coast


SIMULATED = """
import sys, numpy as np
from sims.quadrotor import cuda, fields
from sims.quadrotor.airframe import load_airframe
from sims.quadrotor.setups import make_setup
memory, streams = np.load(sys.argv[1]).values()
setup = make_setup("track", load_airframe("crazyflie_21"), 3, 1).view(np.recarray)
outputs = np.zeros((fields.OUTPUT_COUNT, len(streams)), "f4")
commands = np.full((len(streams), 4), 0.7, "f4")
for _ in range(6):
    cuda._step[1, cuda.THREADS](memory, streams, setup, commands, outputs)
np.save(sys.argv[2], outputs)
"""


def test_the_cuda_kernel_matches_the_cpus_in_numbas_simulator(tmp_path):
    envs, paths = (
        started(TRACK, 70, max_episode_steps=3),
        [tmp_path / "in.npz", tmp_path / "out.npy"],
    )
    np.savez(paths[0], envs.fleet.memory, envs.fleet.streams)
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-W", "ignore", "-c", SIMULATED, *paths]
    subprocess.run(command, env=environment, check=True)
    for _ in range(6):
        observation, *_ = envs.step(np.full((70, 4), 0.7))
    np.testing.assert_allclose(np.load(paths[1])[:23].T, observation, atol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_matches_the_cpu():
    results = []
    for device in ("cpu", "cuda"):
        envs = started(TRACK, 1000, max_episode_steps=20, device=device)
        results.append([envs.step(np.full((1000, 4), 0.7))[0] for _ in range(30)][-1])
    assert results[1].is_cuda
    np.testing.assert_allclose(results[1].cpu(), results[0], atol=2e-3)
