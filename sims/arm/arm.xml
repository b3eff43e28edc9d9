<mujoco model="arm">
  <compiler angle="radian"/>
  <default>
    <default class="link">
      <joint axis="0 1 0" armature="0.5" range="-3 3"/>
      <geom rgba="0.85 0.85 0.88 1" density="400"/>
      <position kp="1200" dampratio="1" forcerange="-60 60"/>
      <default class="wrist">
        <joint armature="0.1"/>
        <position kp="160" forcerange="-10 10"/>
      </default>
      <default class="finger">
        <joint type="slide" range="0 0.04" armature="0.5" damping="25"/>
        <geom type="box" size="0.005 0.01 0.03" rgba="0.15 0.15 0.18 1" friction="1.5" priority="1"/>
      </default>
    </default>
  </default>
  <worldbody>
    <body name="turret" childclass="link">
      <joint name="turn" axis="0 0 1"/>
      <geom type="cylinder" fromto="0 0 0.01 0 0 0.25" size="0.05"/>
      <body name="upper_arm" pos="0 0 0.25">
        <joint name="shoulder"/>
        <geom type="capsule" fromto="0 0 0 0.38 0 0" size="0.03"/>
        <body name="forearm" pos="0.38 0 0">
          <joint name="elbow"/>
          <geom type="capsule" fromto="0 0 0 0.38 0 0" size="0.025"/>
          <body name="hand" pos="0.38 0 0">
            <joint name="pitch" class="wrist"/>
            <joint name="roll" class="wrist" axis="1 0 0"/>
            <joint name="yaw" class="wrist" axis="0 0 1"/>
            <geom type="capsule" fromto="0 0 0 0 0 -0.07" size="0.02"/>
            <geom type="box" pos="0 0 -0.1" size="0.05 0.018 0.012" rgba="0.5 0.52 0.58 1"/>
            <site name="grip" pos="0 0 -0.16" group="4"/>
            <camera name="wrist" pos="0 -0.065 -0.08" xyaxes="1 0 0 0 0.9 0.436" fovy="75"/>
            <body name="finger" pos="0.005 0 -0.142" childclass="finger">
              <joint name="finger" axis="1 0 0"/>
              <geom/>
            </body>
            <body name="thumb" pos="-0.005 0 -0.142" childclass="finger">
              <joint name="thumb" axis="-1 0 0"/>
              <geom/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <equality>
    <joint joint1="finger" joint2="thumb" solimp="0.99 0.999 0.001"/>
  </equality>
  <actuator>
    <position joint="turn" class="link"/>
    <position joint="shoulder" class="link"/>
    <position joint="elbow" class="link"/>
    <position joint="pitch" class="wrist"/>
    <position joint="roll" class="wrist"/>
    <position joint="yaw" class="wrist"/>
    <position joint="finger" kp="1200"/>
  </actuator>
</mujoco>
