# The vehicle of "Learning to Fly in Seconds" (Eschmann, Albani and Loianno).
mass_kg: 0.027
arm_length_m: 0.03959798  # 0.028 m along each axis
max_thrust_n: 0.14882868  # 3.16e-10 N/rpm²
max_rpm: 21702
inertia_kg_m2: [3.85e-6, 3.85e-6, 5.9675e-6]
motor_lag_s: 0.15
yaw_torque_m: 0.005964552
drag_per_s: [0, 0]
idle_speed: 0

board: crazyflie
motor_order: [front_right, rear_right, rear_left, front_left]
# No battery compensation: rotor speed is taken to follow the PWM ratio.
throttle_curve: [[0, 0], [0.25, 0.0093], [0.5, 0.0372], [0.75, 0.0837], [1, 0.14882868]]
