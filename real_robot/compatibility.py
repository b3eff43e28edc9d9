"""Whether a policy or a data set was made for this robot."""

from embodied.spec import InputError, Interface
from real_robot.robot_map import RobotMap


def for_robot(interface: Interface, robot: RobotMap, owner: str) -> Interface:
    """Raises unless its actions can mean the robot's. What it left unsaid is filled in."""
    ours, theirs = interface.action, robot.action_spec()
    if ours.names and ours.names != theirs.names:
        raise InputError(
            f"The actions differ: {owner} has {', '.join(ours.names)}, but the robot has "
            f"{', '.join(theirs.names or ())}."
        )
    Interface(features={}, action=ours).require(
        Interface(features={}, action=theirs), owner, "the robot"
    )
    bounds = {"low": ours.low, "high": ours.high}
    return interface.model_copy(update={"action": theirs.model_copy(update=bounds)})
