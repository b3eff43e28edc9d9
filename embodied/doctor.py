"""`embodied doctor`. Each probe has its own process, since a bad driver can crash its caller."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from embodied.spec.errors import install_hint
from sims.graphics import GL_HINT, VULKAN_HINT

PATIENCE = 120  # seconds per probe


class Probe(NamedTuple):
    name: str
    needed_for: str
    program: str  # prints what it found, or fails
    fix: str


class Finding(NamedTuple):
    name: str
    needed_for: str
    works: bool
    detail: str
    fix: str | None

    def describe(self) -> str:
        line = f"{'ok' if self.works else 'MISSING':<9}{self.name:<11}{self.detail}"
        return line if self.works else f"{line}\n{'':<20}Needed for {self.needed_for}. {self.fix}"


_GL = """
import mujoco
from OpenGL import GL
model = mujoco.MjModel.from_xml_string('<mujoco><worldbody><geom size="1"/></worldbody></mujoco>')
data = mujoco.MjData(model)
mujoco.mj_forward(model, data)
with mujoco.Renderer(model, 32, 32) as renderer:
    renderer.update_scene(data)
    assert renderer.render().any(), "it draws only black"
    print(GL.glGetString(GL.GL_RENDERER).decode())
"""
_VULKAN = """
import sapien
print(sapien.render.RenderSystem().device.name)
sapien.render.RenderMaterial()
"""
_CUDA = """
import torch
assert torch.cuda.is_available(), f"torch {torch.__version__} finds no GPU"
assert torch.ones(8, device="cuda").sum().item() == 8
print(torch.cuda.get_device_name())
"""
_VIDEO = """
import tempfile, pathlib, av, numpy
from embodied.data import videos
with tempfile.TemporaryDirectory() as folder:
    path = pathlib.Path(folder, "probe.mp4")
    with av.open(path, "w") as video:
        stream = video.add_stream("h264", 10, width=64, height=64)
        frame = av.VideoFrame.from_ndarray(numpy.zeros((64, 64, 3), "uint8"), "rgb24")
        video.mux([*stream.encode(frame), *stream.encode()])
    assert len(next(videos.decode(path, 0, 1))) == 1
av.Codec("libdav1d")
print("PyAV", av.__version__, "decodes H.264, and has an AV1 decoder")
"""


def _extra(name: str, needed_for: str, module: str, package: str) -> Probe:
    program = (
        f"import importlib.metadata as m, {module}; print('{package}', m.version('{package}'))"
    )
    return Probe(name, needed_for, program, install_hint(name))


PROBES = (
    Probe("GL", "scenes with meshes, and other packages' MuJoCo videos", _GL, GL_HINT),
    Probe("Vulkan", "ManiSkill", _VULKAN, f"The probe needs the extra maniskill. {VULKAN_HINT}"),
    Probe("CUDA", "device=cuda", _CUDA, "Check nvidia-smi, and that torch is a CUDA build."),
    Probe("video", "LeRobot's videos", _VIDEO, "Run: pip install --force-reinstall av"),
    _extra("backbones", "pretrained image encoders", "timm, transformers", "transformers"),
    _extra("cuda", "the quadrotor on a GPU", "numba_cuda, numba.cuda", "numba-cuda"),
    _extra(
        "lerobot", "its policies, and data export", "lerobot.datasets.lerobot_dataset", "lerobot"
    ),
    _extra("maniskill", "ManiSkill", "sims.maniskill.envs", "mani-skill"),
    _extra("onnx", "ONNX export", "onnxscript, onnxruntime", "onnxruntime"),
    _extra("pusht", "push_t_human", "gym_pusht.envs", "gym-pusht"),
    _extra("servos", "lerobot's arms and leaders", "rustypot", "rustypot"),
    _extra("vla", "VLAs", "peft, xxhash, num2words, lerobot.policies.smolvla", "peft"),
    _extra("warp", "the engine warp", "mujoco_warp", "mujoco-warp"),
)


def examine() -> Iterator[Finding]:
    return map(run_probe, PROBES)


def run_probe(probe: Probe) -> Finding:
    works, detail = _run(probe.program, {})
    fix = probe.fix
    if not works and probe.program == _GL and _run(_GL, {"MUJOCO_GL": "egl"})[0]:
        fix = "Set MUJOCO_GL=egl, which works here."
    return Finding(probe.name, probe.needed_for, works, detail, None if works else fix)


def _run(program: str, variables: Mapping[str, str]) -> tuple[bool, str]:
    """Whether it succeeded, and the last thing that it said."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-W", "ignore", "-c", program],
            env=os.environ | dict(variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE,
        )
    except subprocess.TimeoutExpired:
        return False, f"no answer in {PATIENCE} s"
    if done.returncode < 0:
        return False, f"crashed with {signal.Signals(-done.returncode).name}"
    lines = (done.stderr if done.returncode else done.stdout).strip().splitlines()
    errors = [line for line in lines if "Error" in line.partition(":")[0]]
    return not done.returncode, (errors[:1] or lines[-1:] or ["no output"])[0]
