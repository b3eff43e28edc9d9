# A UR5e on Universal_Robots_ROS2_Driver, through forward_position_controller.
# That controller is inactive by default: launch with
# initial_joint_controller:=forward_position_controller. It has no timeout and keeps its last target.
ros: {version: 2}
rate_hz: 20
joints:
  topic: /joint_states
  names: [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
wrench: /force_torque_sensor_broadcaster/wrench
# cameras: {wrist: /camera/color/image_raw}
command:
  kind: positions
  topic: /forward_position_controller/commands
  stream_hz: 500  # the driver passes each target to servoj as it is
# xacro $(ros2 pkg prefix --share ur_description)/urdf/ur.urdf.xacro ur_type:=ur5e name:=ur > ur5e.urdf
urdf: {file: ur5e.urdf, base: base_link, tip: tool0}  # x and y are opposite to the pendant's
limits:
  low: [-6.28, -6.28, -3.14, -6.28, -6.28, -6.28]
  high: [6.28, 6.28, 3.14, 6.28, 6.28, 6.28]
  speed: 0.5  # rad/s; the arm can do 3.14
  force: 40
  torque: 8
  # workspace: [[0.3, -0.3, 0.2], [0.7, 0.3, 0.6]]  # required: measure it in your cell
reset:
  lift: 0.05
  # home: [...]  # `embodied robot check` prints where the arm is
recover:
  - {service: /dashboard_client/unlock_protective_stop}
  - {service: /dashboard_client/play}  # headless: /io_and_status_controller/resend_robot_program
operators:
  gamepad:  # joy's game_controller_node; hold the left shoulder button to move
    joy: /joy
    axes: {x: 1, y: 0, z: 3, rz: 2}
    buttons: {takeover: 9, success: 0, stop: 1, failure: 2, redo: 3, start: 6}
