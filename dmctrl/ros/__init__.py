"""The ROS 2 lifecycle node. Only `node` and `topics` need rclpy."""
