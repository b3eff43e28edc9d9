# An SO-101 and its leader through lerobot, with no ROS. Angles are in degrees.
# Calibrate both with lerobot-calibrate first, under the same ids.
lerobot:
  type: so101_follower
  port: /dev/ttyACM0
  id: follower
  # cameras: {front: {type: opencv, index_or_path: 0, width: 640, height: 480, fps: 30}}
rate_hz: 30
joints:
  names: [shoulder_pan.pos, shoulder_lift.pos, elbow_flex.pos, wrist_flex.pos, wrist_roll.pos]
gripper: {joint: gripper.pos}
# urdf: {file: so101_new_calib.urdf, base: base_link, tip: gripper_frame_link}
limits:
  low: [-100, -100, -95, -95, -160]
  high: [100, 100, 95, 95, 160]
  speed: 90
  # workspace: [[0.1, -0.25, 0.01], [0.4, 0.25, 0.35]]  # required, with urdf; or `ranges`
reset:
  release: true
  # home: [...]  # `embodied robot check` prints where the arm is
operators:
  leader:
    lerobot: {type: so101_leader, port: /dev/ttyACM1, id: leader}
  gamepad:
    lerobot: {type: gamepad}
