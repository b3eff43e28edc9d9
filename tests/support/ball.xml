<mujoco>
  <worldbody>
    <body><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1"/></body>
  </worldbody>
  <actuator><motor joint="x" gear="1000" ctrlrange="-1e9 1e9"/></actuator>
</mujoco>
