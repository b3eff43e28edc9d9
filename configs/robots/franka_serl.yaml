# A Franka with its hand on ROS 1, through serl_franka_controllers' Cartesian impedance controller.
# Start it with impedance.launch. It has no timeout, and keeps pulling towards its last pose.
ros: {version: 1}
rate_hz: 10
joints:
  topic: /franka_state_controller/joint_states
  names: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]
pose: {topic: /franka_state_controller/franka_states, matrix: O_T_EE}
wrench: /franka_state_controller/F_ext
# cameras: {wrist: /camera/color/image_raw}
gripper:
  topic: /franka_gripper/joint_states
  joint: panda_finger_joint1
  closed: 0.0
  open: 0.04
  opening:
    action: /franka_gripper/move
    type: franka_gripper/MoveAction
    fields: {width: 0.078, speed: 0.1}
  closing:
    action: /franka_gripper/grasp
    type: franka_gripper/GraspAction
    fields: {width: 0.0, speed: 0.1, force: 20, epsilon: {inner: 0.08, outer: 0.08}}
command:
  kind: pose
  topic: /cartesian_impedance_controller/equilibrium_pose
  frame: panda_link0
  orientation: [1, 0, 0, 0]  # pointing down
# limits:  # required: measure low and high in your cell
#   low: [0.4, -0.2, 0.02, -0.3, -0.3, -0.8]
#   high: [0.7, 0.2, 0.4, 0.3, 0.3, 0.8]
#   speed: [0.1, 0.1, 0.1, 0.5, 0.5, 0.5]
#   lead: 0.5  # the controller filters its target over about 0.2 s
#   force: 30
reset:
  release: true
  lift: 0.05
  # home: [0.55, 0, 0.3, 0, 0, 0]
recover:
  - {action: /franka_control/error_recovery, type: franka_msgs/ErrorRecoveryAction}
operators:
  spacemouse:  # any push takes over
    joy: /spacenav/joy
    axes: {x: 0, y: 1, z: 2, rx: 3, ry: 4, rz: 5}
    buttons: {close: 0, open: 1}
