"""lerobot's robots and teleoperators."""

from __future__ import annotations

import importlib
import pkgutil
from contextlib import suppress
from functools import partial
from typing import Any

import draccus
from lerobot import cameras, robots, teleoperators
from lerobot.motors import SerialMotorsBus
from lerobot.utils.import_utils import register_third_party_plugins

from .driver import Driver, Refusal
from .slots import Slot

VALUES = "values"  # the slot of everything that is not a camera
_BUS_ERRORS = (OSError, RuntimeError)  # a glitch is skipped; many make the sensors stale


class Servos(Driver):
    def __init__(self, plan: dict[str, Any], sensors: dict[str, Slot]) -> None:
        self._plan, self._sensors = plan, sensors
        config = _configured(robots, robots.RobotConfig, plan["device"])
        config.disable_torque_on_disconnect = False  # the arm would fall
        self._robot = robots.make_robot_from_config(config)
        if not self._robot.supports_position_hold:
            raise Refusal(f"lerobot does not say that a {config.type} can hold a position.")
        self._frames: dict[str, Any] = {}

    def connect(self) -> dict[str, Any]:
        robot = self._robot
        if isinstance(getattr(robot, "bus", None), SerialMotorsBus):
            robot.configure = partial(_configure_in_place, robot, robot.configure)
        _connect(robot)
        features = robot.observation_features
        shapes = {name: shape for name, shape in features.items() if isinstance(shape, tuple)}
        for name in self._sensors.keys() - {VALUES} - shapes.keys():
            raise Refusal(f"The robot has no camera {name}. Found instead: {list(shapes)}.")
        self.poll()
        return {name: ["lerobot", shapes.get(name)] for name in self._sensors}

    def poll(self) -> None:
        with suppress(*_BUS_ERRORS):
            seen = self._robot.get_observation()
            self._sensors[VALUES].write_json({n: v for n, v in seen.items() if _is_number(v)})
            for name in self._sensors.keys() - {VALUES}:
                if seen[name] is not self._frames.get(name):
                    self._frames[name] = seen[name]
                    self._sensors[name].write(seen[name].tobytes())

    def move(self, setpoint: list[float], seconds: float) -> None:
        with suppress(*_BUS_ERRORS):
            self._robot.send_action(dict(zip(self._plan["joints"], setpoint)))

    def grip(self, name: str, position: float) -> None:
        self._robot.send_action({name: position})

    def close(self) -> None:
        if self._robot.is_connected:
            self._robot.disconnect()


class Teleoperator(Driver):
    """A leader arm with motors follows the orders, and goes limp whenever there are none."""

    def __init__(self, plan: dict[str, Any], sensors: dict[str, Slot]) -> None:
        self._joints, self._values = plan["joints"], sensors[VALUES]
        config = _configured(teleoperators, teleoperators.TeleoperatorConfig, plan["device"])
        self._device = teleoperators.make_teleoperator_from_config(config)
        self._stiff = self._unplugged = False

    def connect(self) -> dict[str, Any]:
        _connect(self._device)
        self.poll()
        return {VALUES: ["lerobot", None]}

    def poll(self) -> None:
        if self._unplugged:
            return
        with suppress(*_BUS_ERRORS):
            values = dict(self._device.get_action())
            if hasattr(self._device, "get_teleop_events"):
                values.update({k.value: v for k, v in self._device.get_teleop_events().items()})
            # A pad that is unplugged reads as let go, which would hand over to the policy. So its
            # last word is a takeover that moves nothing, and the silence then holds the arm.
            if not getattr(getattr(self._device, "gamepad", None), "running", True):
                self._unplugged, values["is_intervention"] = True, True
            self._values.write_json({name: float(value) for name, value in values.items()})

    def move(self, setpoint: list[float], seconds: float) -> None:
        if hasattr(self._device, "enable_torque") and not seconds:  # a hold leaves it limp
            with suppress(*_BUS_ERRORS):
                self._device.send_feedback(dict(zip(self._joints, setpoint)))
                if not self._stiff:
                    self._stiff = True
                    self._device.enable_torque()

    def grip(self, name: str, position: float) -> None:
        raise Refusal("A leader's gripper moves with its joints.")

    def rest(self) -> None:
        if self._stiff:
            with suppress(*_BUS_ERRORS):
                self._device.disable_torque()
                self._stiff = False

    def close(self) -> None:
        if self._device.is_connected:
            self._device.disconnect()


def _configured(package: Any, base: Any, settings: dict[str, Any]) -> Any:
    register_third_party_plugins()
    for parent in (cameras, package):  # a type is known once its module is imported
        for module in pkgutil.iter_modules(parent.__path__, f"{parent.__name__}."):
            with suppress(ImportError):
                importlib.import_module(module.name)
    try:
        return draccus.decode(base, settings)
    except (draccus.utils.DraccusException, ValueError) as error:
        raise Refusal(f"lerobot does not take these settings: {error}") from error


def _connect(device: Any) -> None:
    try:
        device.connect(calibrate=False)
    except _BUS_ERRORS as error:
        raise Refusal(f"lerobot cannot connect to {device}: {str(error).strip()}") from error
    _require_calibration(device)


def _require_calibration(device: Any) -> None:
    if not device.is_calibrated:
        raise Refusal(
            f"The motors of {device} differ from {device.calibration_fpath}. Run lerobot-calibrate."
        )


def _configure_in_place(robot: Any, configure: Any) -> None:
    """lerobot's own set-up drops the torque for a moment, and then seeks the last goal."""
    _require_calibration(robot)
    if not all(robot.bus.sync_read("Torque_Enable", normalize=False).values()):
        robot.bus.sync_write("Goal_Position", robot.bus.sync_read("Present_Position"))
        configure()


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float))
