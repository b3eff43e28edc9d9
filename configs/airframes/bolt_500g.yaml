# An example of a 500 g frame with 5-inch propellers, on a Crazyflie Bolt. Measure your own.
mass_kg: 0.5
arm_length_m: 0.12
max_thrust_n: 5.0
# Inertia, motor lag, yaw torque and drag are left out, so they are estimated.

board: bolt
motor_order: [front_right, rear_right, rear_left, front_left]
throttle_curve: [[0, 0], [0.1, 0.1], [0.25, 0.45], [0.5, 1.5], [0.75, 3.05], [1, 5.0]]
