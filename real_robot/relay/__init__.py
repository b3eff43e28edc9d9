"""The process that owns the robot, and holds it when the toolkit fails.

It runs under the user's ROS Python, from 3.8 up, and imports nothing else of ours.
"""
