<mujoco model="pick_place">
  <worldbody>
    <include file="table.xml"/>
    <body name="cube">
      <freejoint/>
      <geom type="box" size="0.02 0.02 0.02" rgba="0.9 0.15 0.1 1"/>
    </body>
    <body name="stand" mocap="true">
      <geom type="box" size="0.03 0.03 0.015" rgba="0.1 0.35 0.9 1"/>
    </body>
  </worldbody>
</mujoco>
