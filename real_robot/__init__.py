"""A real robot as an environment: its map, the relay, the guard, operators and the console."""

import gymnasium

gymnasium.register("embodied/Robot-v0", entry_point="real_robot.env:RobotEnv")
