<mujoco>
  <worldbody>
    <body><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1"/></body>
  </worldbody>
  <actuator><motor joint="x" ctrlrange="-1e15 1e15"/></actuator>
</mujoco>
