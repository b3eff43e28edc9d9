<?xml version="1.0"?>
<!-- The kinematics of arm.xml, standing on the site of tasks/table.xml. -->
<robot name="arm">
  <link name="world"/>
  <link name="turret"/>
  <link name="upper_arm"/>
  <link name="forearm"/>
  <link name="wrist"/>
  <link name="palm"/>
  <link name="hand"/>
  <link name="grip"/>
  <joint name="turn" type="revolute">
    <parent link="world"/><child link="turret"/><origin xyz="-0.45 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="60" velocity="3"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="turret"/><child link="upper_arm"/><origin xyz="0 0 0.25"/><axis xyz="0 1 0"/>
    <limit lower="-3" upper="3" effort="60" velocity="3"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/><origin xyz="0.38 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-3" upper="3" effort="60" velocity="3"/>
  </joint>
  <joint name="pitch" type="revolute">
    <parent link="forearm"/><child link="wrist"/><origin xyz="0.38 0 0"/><axis xyz="0 1 0"/>
    <limit lower="-3" upper="3" effort="10" velocity="3"/>
  </joint>
  <joint name="roll" type="revolute">
    <parent link="wrist"/><child link="palm"/><origin xyz="0 0 0"/><axis xyz="1 0 0"/>
    <limit lower="-3" upper="3" effort="10" velocity="3"/>
  </joint>
  <joint name="yaw" type="revolute">
    <parent link="palm"/><child link="hand"/><origin xyz="0 0 0"/><axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="10" velocity="3"/>
  </joint>
  <joint name="grip" type="fixed">
    <parent link="hand"/><child link="grip"/><origin xyz="0 0 -0.16"/>
  </joint>
</robot>
