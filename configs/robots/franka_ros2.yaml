# An FR3 with its hand on franka_ros2, through the trajectory controller of its MoveIt launch.
# Start it with franka_fr3_moveit_config's moveit.launch.py, with no namespace. It stays at its
# last point. The example impedance controller follows a demonstration arc: never map that one.
ros: {version: 2}
rate_hz: 15
joints:
  topic: /franka_robot_state_broadcaster/measured_joint_states  # /joint_states is a 30 Hz copy
  names: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
wrench: /franka_robot_state_broadcaster/external_wrench_in_base_frame
# cameras: {wrist: /camera/color/image_raw}
gripper:
  topic: /franka_gripper/joint_states
  joint: fr3_finger_joint1
  closed: 0.0
  open: 0.04
  opening:
    action: /franka_gripper/move
    type: franka_msgs/Move
    fields: {width: 0.078, speed: 0.1}
  closing:  # with a wide epsilon, an object of any width counts as grasped
    action: /franka_gripper/grasp
    type: franka_msgs/Grasp
    fields: {width: 0.0, speed: 0.1, force: 20, epsilon: {inner: 0.08, outer: 0.08}}
command: {kind: trajectory, topic: /fr3_arm_controller/joint_trajectory}
# Expand franka_description's robots/fr3/fr3.urdf.xacro, with the hand.
urdf: {file: fr3.urdf, base: fr3_link0, tip: fr3_hand_tcp}
limits:
  low: [-2.69, -1.73, -2.85, -2.99, -2.75, 0.60, -2.96]  # 0.05 inside the arm's own
  high: [2.69, 1.73, 2.85, -0.21, 2.75, 4.46, 2.96]
  speed: 0.5
  force: 30
  torque: 8
  # workspace: [[0.3, -0.3, 0.02], [0.7, 0.3, 0.5]]  # required: measure it in your cell
reset:
  release: true
  lift: 0.05
  # home: [...]  # `embodied robot check` prints where the arm is
recover:  # afterwards, activate the hardware component and its controllers again with ros2 control
  - {action: /action_server/error_recovery, type: franka_msgs/ErrorRecovery}
operators:
  spacemouse:  # any push takes over
    joy: /spacenav/joy
    axes: {x: 0, y: 1, z: 2, rx: 3, ry: 4, rz: 5}
    buttons: {close: 0, open: 1}
