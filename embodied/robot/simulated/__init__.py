"""A simulated arm behind real ROS topics, on which to rehearse."""
