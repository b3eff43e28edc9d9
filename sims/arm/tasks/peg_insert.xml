<mujoco model="peg_insert">
  <default>
    <default class="wall"><geom type="box" rgba="0.1 0.6 0.3 1" friction="0.3" priority="1"/></default>
  </default>
  <worldbody>
    <include file="table.xml"/>
    <body name="peg">
      <freejoint/>
      <geom type="box" size="0.015 0.015 0.035" rgba="0.95 0.6 0.1 1"/>
    </body>
    <body name="socket" mocap="true" childclass="wall">
      <geom pos="0.027 0 0" size="0.008 0.035 0.015"/>
      <geom pos="-0.027 0 0" size="0.008 0.035 0.015"/>
      <geom pos="0 0.027 0" size="0.019 0.008 0.015"/>
      <geom pos="0 -0.027 0" size="0.019 0.008 0.015"/>
    </body>
  </worldbody>
</mujoco>
