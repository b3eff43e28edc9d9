# A controller to fly: take-off and tracking. For another vehicle, add airframe=FILE.yaml.
airframe: crazyflie_21
task: track
