"""Under ROS 1's Python: record the simulated arm with the real rosbag, until a line comes."""

import sys
import threading

import rosbag
import rospy
from geometry_msgs.msg import WrenchStamped
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

TOPICS = {
    "/joint_states": JointState,
    "/wrench": WrenchStamped,
    "/front/image_raw": Image,
    "/wrist/image_raw": Image,
    "/arm/joint_trajectory": JointTrajectory,
    "/gripper/commands": Float64MultiArray,
}

rospy.init_node("recorder", argv=[])
lock = threading.Lock()
with rosbag.Bag(sys.argv[1], "w") as bag:

    def write(message, topic):
        with lock:
            bag.write(topic, message)

    subscribers = [rospy.Subscriber(topic, kind, write, topic) for topic, kind in TOPICS.items()]
    sys.stdin.readline()
    for subscriber in subscribers:
        subscriber.unregister()
