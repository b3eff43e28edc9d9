# Any ros2_control arm, through a joint_trajectory_controller, with a parallel gripper.
# Set the controller's interpolate_from_desired_state (Humble: open_loop_control), or it will lag.
# It stays at its last point.
ros: {version: 2}
rate_hz: 20
joints:
  topic: /joint_states
  names: [joint1, joint2, joint3, joint4, joint5, joint6]
# cameras: {front: /camera/color/image_raw}
gripper:
  joint: finger_joint
  closed: 0.0
  open: 0.04
  command:  # on Humble: control_msgs/GripperCommand, with {command: {position: $position}}
    action: /gripper_controller/gripper_cmd
    type: control_msgs/ParallelGripperCommand
    fields: {command: {position: [$position]}}
command: {kind: trajectory, topic: /joint_trajectory_controller/joint_trajectory}
urdf: {file: robot.urdf, base: base_link, tip: tool0}
# limits:  # required: those of your arm and your cell
#   low: [-3, -3, -3, -3, -3, -3]
#   high: [3, 3, 3, 3, 3, 3]
#   speed: 0.5
#   workspace: [[0.2, -0.3, 0.05], [0.6, 0.3, 0.5]]
# reset: {home: [...], lift: 0.05}
