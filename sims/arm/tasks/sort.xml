<mujoco model="sort">
  <default>
    <default class="cube"><geom type="box" size="0.016 0.016 0.016"/></default>
    <default class="white"><geom type="box" rgba="1 1 1 1"/></default>
    <default class="black"><geom type="box" rgba="0.2 0.2 0.2 1"/></default>
  </default>
  <worldbody>
    <include file="table.xml"/>
    <body name="red">
      <freejoint/>
      <geom class="cube" rgba="0.9 0.15 0.1 1"/>
    </body>
    <body name="green">
      <freejoint/>
      <geom class="cube" rgba="0.1 0.7 0.2 1"/>
    </body>
    <body name="blue">
      <freejoint/>
      <geom class="cube" rgba="0.1 0.3 0.9 1"/>
    </body>
    <body name="white" pos="0.11 0.105 0" childclass="white">
      <geom pos="0.06 0 0.006" size="0.003 0.09 0.006"/>
      <geom pos="-0.06 0 0.006" size="0.003 0.09 0.006"/>
      <geom pos="0 0.09 0.006" size="0.063 0.003 0.006"/>
      <geom pos="0 -0.09 0.006" size="0.063 0.003 0.006"/>
      <geom size="0.06 0.09 0.0005" contype="0" conaffinity="0"/>
    </body>
    <body name="black" pos="0.11 -0.105 0" childclass="black">
      <geom pos="0.06 0 0.006" size="0.003 0.09 0.006"/>
      <geom pos="-0.06 0 0.006" size="0.003 0.09 0.006"/>
      <geom pos="0 0.09 0.006" size="0.063 0.003 0.006"/>
      <geom pos="0 -0.09 0.006" size="0.063 0.003 0.006"/>
      <geom size="0.06 0.09 0.0005" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
</mujoco>
