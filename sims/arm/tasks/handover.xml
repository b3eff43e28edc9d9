<mujoco model="handover">
  <default><geom type="box" rgba="0.78 0.72 0.62 1"/></default>
  <worldbody>
    <geom type="plane" pos="0 0 -0.4" size="2 2 1" rgba="0.35 0.35 0.38 1"/>
    <geom pos="-0.15 0.38 -0.02" size="0.4 0.2 0.02"/>
    <geom pos="-0.15 -0.38 -0.02" size="0.4 0.2 0.02"/>
    <site name="left" pos="-0.45 0.3 0" group="4"/>
    <site name="right" pos="-0.45 -0.3 0" group="4"/>
    <camera name="front" pos="0.75 0 0.65" xyaxes="0 1 0 -0.62 0 0.78" fovy="55"/>
    <body name="bar">
      <freejoint/>
      <geom size="0.015 0.09 0.015" density="400" rgba="0.6 0.2 0.8 1"/>
    </body>
    <body name="mat" mocap="true">
      <geom size="0.04 0.11 0.001" rgba="0.1 0.6 0.3 1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
</mujoco>
