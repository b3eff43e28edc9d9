"""Six STS3215 servos behind a pseudo-terminal, speaking Feetech's protocol."""

import json
import os
import select
import threading
import tty

PING, READ, WRITE, SYNC_READ, SYNC_WRITE = 1, 2, 3, 0x82, 0x83
MODEL, LOWEST, HIGHEST, TORQUE, GOAL, PRESENT = 3, 9, 11, 40, 42, 56
MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
RANGE, STEPS_PER_DEGREE = (48, 4048), 4095 / 360
MIDDLE = sum(RANGE) // 2


class ServoBus:
    """A servo with torque goes straight to its goal. One without stays where it is put."""

    def __init__(self, degrees=(0,) * 6):
        self._tables = [bytearray(256) for _ in MOTORS]
        for table in self._tables:
            for address, value in ((MODEL, 777), (LOWEST, RANGE[0]), (HIGHEST, RANGE[1])):
                table[address : address + 2] = value.to_bytes(2, "little")
        self.put(degrees)
        self.path, self.torque_drops = [], 0  # every place that the first servo has been at
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        self.port, self._closed = os.ttyname(self._theirs), False
        self._server = threading.Thread(target=self._serve, daemon=True)
        self._server.start()

    @property
    def degrees(self):
        steps = (int.from_bytes(table[PRESENT : PRESENT + 2], "little") for table in self._tables)
        return [(value - MIDDLE) / STEPS_PER_DEGREE for value in steps]

    @property
    def stiff(self):
        return all(table[TORQUE] for table in self._tables)

    def put(self, degrees):
        for table, angle in zip(self._tables, degrees, strict=True):
            table[PRESENT : PRESENT + 2] = round(MIDDLE + angle * STEPS_PER_DEGREE).to_bytes(
                2, "little"
            )

    def settings(self, kind, folder):
        """For lerobot, with the calibration file that they name."""
        limits = {"drive_mode": 0, "homing_offset": 0, "range_min": RANGE[0], "range_max": RANGE[1]}
        calibration = {name: {"id": number} | limits for number, name in enumerate(MOTORS, 1)}
        (folder / f"{kind}.json").write_text(json.dumps(calibration))
        return {"type": kind, "port": self.port, "id": kind, "calibration_dir": str(folder)}

    def close(self):
        self._closed = True
        self._server.join()
        os.close(self._ours)
        os.close(self._theirs)

    def _serve(self):
        pending = b""
        while not self._closed:
            if select.select([self._ours], [], [], 0.05)[0]:
                pending += os.read(self._ours, 4096)
            while len(pending) >= 4 and len(pending) >= 4 + pending[3]:
                packet, pending = pending[: 4 + pending[3]], pending[4 + pending[3] :]
                assert packet[:2] == b"\xff\xff"
                assert packet[-1] == ~sum(packet[2:-1]) & 0xFF
                self._obey(packet[2], packet[4], packet[5:-1])

    def _obey(self, number, instruction, body):
        if instruction in (READ, SYNC_READ):
            for each in [number] if instruction == READ else body[2:]:
                self._answer(each, self._tables[each - 1][body[0] : body[0] + body[1]])
        elif instruction == SYNC_WRITE:
            for first in range(2, len(body), body[1] + 1):
                self._write(body[first], body[0], body[first + 1 : first + 1 + body[1]])
        else:
            if instruction == WRITE:
                self._write(number, body[0], body[1:])
            self._answer(number, b"")

    def _write(self, number, address, values):
        table = self._tables[number - 1]
        had_torque = table[TORQUE]
        table[address : address + len(values)] = values
        self.torque_drops += had_torque and not table[TORQUE]
        if table[TORQUE]:
            table[PRESENT : PRESENT + 2] = table[GOAL : GOAL + 2]
            self.path.append(self.degrees[0])

    def _answer(self, number, values):
        body = bytes([number, len(values) + 2, 0, *values])
        os.write(self._ours, b"\xff\xff" + body + bytes([~sum(body) & 0xFF]))
