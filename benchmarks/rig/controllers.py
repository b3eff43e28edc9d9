"""An exported controller, built for this machine or for an emulated STM32F405."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from embodied.export.c_code import compiled

HERE = Path(__file__).parent
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wdouble-promotion"]
CORTEX_M4F = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
TICKS_PER_INSTRUCTION = 0.168  # QEMU runs one per nanosecond, and SysTick counts at 168 MHz


class OnHost:
    def __init__(self, folder):
        with compiled(Path(folder, "policy.c")) as self.library:
            self.state = np.zeros(4096, np.float32)
        self.library.policy_reset(self.state.ctypes)

    def reset(self):
        self.library.policy_reset(self.state.ctypes)
        return self

    def __call__(self, vehicle, target):
        vehicle, target, motors = (np.array(x, np.float32) for x in (vehicle, target, np.zeros(4)))
        self.library.policy_step(self.state.ctypes, vehicle.ctypes, target.ctypes, motors.ctypes)
        return motors


class OnBoard:
    """Keeps the most instructions and bytes of stack that any step took."""

    def __init__(self, process, flash):
        self._process, self.flash = process, flash
        self.instructions = self.stack = 0
        self.self_test = int(self._receive(1)[0])

    def __call__(self, vehicle, target):
        self._process.stdin.write(np.concatenate([vehicle, target]).astype("<f4").tobytes())
        self._process.stdin.flush()
        *motors, ticks, stack = self._receive(6)
        self.instructions = max(self.instructions, round(ticks / TICKS_PER_INSTRUCTION))
        self.stack = max(self.stack, int(stack))
        return np.array(motors)

    def _receive(self, count):
        return np.frombuffer(self._process.stdout.read(4 * count), "<f4", count)


@contextmanager
def on_board(folder, optimisation="-O2"):
    """`flash` is that of the whole image, with the C library's share and `board.c`."""
    with tempfile.TemporaryDirectory() as build:
        image = Path(build, "board.elf")
        link = ["-nostartfiles", "--specs=nano.specs", "-T", HERE / "board.ld", "-o", image]
        sources = ["-I", folder, HERE / "board.c", Path(folder, "policy.c"), "-lm"]
        subprocess.run(
            ["arm-none-eabi-gcc", *STRICT, *CORTEX_M4F, optimisation, *link, *sources], check=True
        )
        text, data = subprocess.check_output(["arm-none-eabi-size", image]).split()[6:8]
        machine = ["-M", "netduinoplus2", "-icount", "shift=0", "-nodefaults", "-display", "none"]
        command = ["qemu-system-arm", *machine, "-semihosting", "-kernel", image]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield OnBoard(process, int(text) + int(data))
            finally:
                process.kill()
