"""A whole out-of-tree controller for Bitcraze's firmware. Facts are from its commit 2a18fc2."""

from pathlib import Path
from typing import NamedTuple

from embodied.export import c_code
from embodied.flight.record import FlightRecord
from embodied.spec import InputError
from policies.flight import FlightPolicy
from sims.quadrotor.airframe import ROTORS, THRUST_DOUBT, Airframe

# What a Crazyflie's brushed motors can do, with room for a thrust upgrade and decks.
CRAZYFLIE_MAX_THRUST_N, CRAZYFLIE_MAX_ARM_M = 0.2, 0.06
MAX_WEIGHTS = 12_000  # about 40,000 instructions; a tick of the F405 has 168,000 cycles
BOLT_SPIN_UP_STEPS = 30  # brushless motors take time to start


class Compensation(NamedTuple):
    option: str
    least_thrust_n: float  # a motor that is asked for less stops
    full_thrust_n: float  # what a command of 1 means


COMPENSATIONS = {
    "propellers_21_plus": Compensation("CRAZYFLIE_21_PLUS", 0.01282, 0.12),
    "legacy_propellers": Compensation("CRAZYFLIE_LEGACY_PROPELLERS", 0.01282, 0.12),
    "thrust_upgrade_kit": Compensation("CRAZYFLIE_THRUST_UPGRADE_KIT", 0.01923, 0.18),
}


def write(policy: FlightPolicy, record: FlightRecord, folder: Path, force: bool) -> list[str]:
    """Returns what to tell the user."""
    airframe = record.airframe
    trained = policy.blueprint
    if (
        abs(trained.hover_speed - airframe.hover_speed) > 1e-6
        or trained.idle_speed != airframe.idle_speed
        or trained.gains[3] * airframe.levers()[2] < 0
    ):
        raise InputError("flight.json does not describe the vehicle that this policy has learned.")
    if problem := misfit(airframe):
        raise InputError(
            f"This airframe cannot be exported as firmware: {problem}. Correct its file, and "
            "give that with --airframe."
        )
    if (objection := _objection(record, policy)) and not force:
        raise InputError(f"This policy is not fit to fly: {objection}. --force exports it anyway.")

    notes = c_code.write(policy, folder / "src", airframe.max_rpm)
    bolt, order = airframe.board == "bolt", airframe.motor_order or ROTORS
    compensation = COMPENSATIONS.get(airframe.battery_compensation or "")
    points = [(0, 0), (1, compensation.full_thrust_n)] if compensation else airframe.throttle_curve
    commands, thrusts = zip(*points or (), strict=True)
    options = {
        "PLATFORM_CF2": not bolt,
        "PLATFORM_BOLT": bolt,
        "CONTROLLER_OOT": True,
        "MOTORS_REQUIRE_ARMING": True,
        "ENABLE_THRUST_BAT_COMPENSATED": bool(compensation),
        **{other.option: other is compensation for other in COMPENSATIONS.values()},
    }
    lines = [f"CONFIG_{o}=y" if on else f"# CONFIG_{o} is not set" for o, on in options.items()]
    wrong = [f"{'!' * on}defined(CONFIG_{option})" for option, on in options.items()]
    # Diagonal rotors turn the same way.
    spins = sorted(["clockwise", "counterclockwise"], key=airframe.front_right_spin.__ne__)
    strongest = max(airframe.nominal().thrust_doubt, THRUST_DOUBT)
    binary = "bolt.bin" if bolt else "cf2.bin"
    texts = {
        "src/controller.c": c_code.render(
            "controller.c",
            wrong_config=" || \\\n    ".join(wrong),
            spin_up_steps=BOLT_SPIN_UP_STEPS if bolt else 0,
            idle_speed=airframe.idle_speed,
            unloaded_speed=airframe.speed_to_lift(0.95 / strongest),
            rotors=[ROTORS.index(rotor) for rotor in order],
            thrust_curve=[airframe.max_thrust_n * share for share in airframe.thrust_curve],
            commands=commands,
            thrusts=thrusts,
            compensated=bool(compensation),
        ),
        "src/Kbuild": "obj-y += controller.o policy.o\nCFLAGS_policy.o += -O2\n",
        "Kbuild": "obj-y += src/\n",
        "oot-config": "\n".join([*lines, "CONFIG_MOTORS_DEFAULT_IDLE_THRUST=0", ""]),
        "Makefile": c_code.render("Makefile"),
        "README.md": c_code.render(
            "README.md",
            airframe=airframe,
            board_name="Crazyflie Bolt" if bolt else "Crazyflie 2.x",
            binary=binary,
            verdict=record.score.describe(),
            objection=objection,
            wiring=[(rotor, spins[ROTORS.index(rotor) % 2]) for rotor in order],
        ),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [
        *notes,
        f"M1 to M4 are {', '.join(order)}.",
        f"Its README.md says how to build {binary}, flash it and make a first flight.",
    ]


def misfit(airframe: Airframe) -> str | None:
    """Why the airframe's board cannot fly it."""
    if airframe.board is None:
        return "it names no board, which may be crazyflie or bolt"
    if airframe.board == "bolt":
        if airframe.battery_compensation:
            return "its board is bolt, which has no battery_compensation"
        if not airframe.motor_order:
            return "a bolt needs motor_order, since the wiring is your own"
    elif (
        airframe.max_thrust_n > CRAZYFLIE_MAX_THRUST_N
        or airframe.arm_length_m > CRAZYFLIE_MAX_ARM_M
    ):
        return (
            f"its board is crazyflie, which has at most {CRAZYFLIE_MAX_THRUST_N} N per rotor and "
            f"arms of {CRAZYFLIE_MAX_ARM_M} m. For a frame of your own, use the board bolt"
        )
    elif airframe.motor_order not in (None, ROTORS):
        return f"a crazyflie's motor_order is fixed: {', '.join(ROTORS)}"
    elif airframe.front_right_spin != "counterclockwise":
        return "a crazyflie's front_right_spin is counterclockwise"

    if not airframe.battery_compensation:
        return None if airframe.throttle_curve else "it needs a throttle_curve"
    _, least, full = COMPENSATIONS[airframe.battery_compensation]
    if airframe.max_thrust_n > full:
        return f"with its battery_compensation, max_thrust_n is at most {full}"
    if airframe.throttle_curve not in (None, ((0, 0), (1, full))):
        return f"with its battery_compensation, throttle_curve is [[0, 0], [1, {full}]]"
    if airframe.thrust_n(airframe.idle_speed) < least:
        return f"its battery_compensation stops a motor below {least} N, so raise idle_speed"
    return None


def _objection(record: FlightRecord, policy: FlightPolicy) -> str | None:
    if (weights := sum(part.numel() for part in policy.parameters())) > MAX_WEIGHTS:
        return (
            f"it has {weights:,} weights, and over {MAX_WEIGHTS:,} would hold up the firmware's "
            "1 kHz loop, so train a narrower actor"
        )
    if not record.score.passed:
        return f"it failed its test, where {record.score.describe()}"
    if record.task == "hover":
        return (
            "the task hover has no take-off and no delay, and knows the vehicle exactly, "
            "so train the preset crazyflie instead"
        )
    return None
