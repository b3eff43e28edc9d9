# A Crazyflie 2.1+, with the mass, arm, thrust and yaw torque that its firmware assumes.
mass_kg: 0.029
arm_length_m: 0.046
max_thrust_n: 0.12
yaw_torque_m: 0.007
idle_speed: 0.33  # battery compensation stops a motor that is asked for less

# Published models of this vehicle disagree widely, so these lie between them.
inertia_kg_m2: [1.2e-5, 1.2e-5, 2.0e-5]
motor_lag_s: 0.055
uncertainty: {inertia: 3, motor_lag: 3, yaw_torque: 5}

board: crazyflie
motor_order: [front_right, rear_right, rear_left, front_left]
battery_compensation: propellers_21_plus
throttle_curve: [[0, 0], [1, 0.12]]  # which compensation makes a straight line
