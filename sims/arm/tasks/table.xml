<mujocoinclude>
  <geom name="table" type="plane" size="1.5 1.5 1" rgba="0.78 0.72 0.62 1"/>
  <site name="arm" pos="-0.45 0 0" group="4"/>
  <camera name="front" pos="0.42 0 0.42" xyaxes="0 1 0 -0.68 0 0.73" fovy="48"/>
</mujocoinclude>
