import subprocess
import sys

import pytest
from commands import TINY, embodied, refusal

from embodied.config_files import load_config
from embodied.spec import InputError
from embodied.spec.settings_files import summaries

CLEAN = "data: [démo set]\nimitate:\n  rate: 1e-4\n"


def load(tmp_path, content):
    (tmp_path / "run.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(str(tmp_path / "run.yaml"), {}, [])


@pytest.mark.parametrize("name", summaries("preset"))
def test_each_preset_loads_and_is_listed(name):
    flies = name.startswith("crazyflie")
    given = {"start": "somewhere"} if name == "pi05_libero" else {"data": ["somewhere"]}
    config = load_config(name, {} if flies else given, [])
    assert config.airframe if flies else config.env.id
    assert name in embodied("presets").stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(tmp_path, encoding):
    config = load(tmp_path, CLEAN.replace("\n", "\r\n").encode(encoding))
    assert (config.imitate.rate, config.data) == (0.0001, ("démo set",))


def test_an_override_keeps_the_rest_of_its_section():
    plain = load_config("push_t", {}, [])
    changed = load_config("push_t", {"seed": 1}, ["offline.reimitation.batch=7", "seed=2"])
    assert changed.offline.reimitation == plain.offline.reimitation.model_copy(update={"batch": 7})
    assert changed.seed == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "  rate: 1e-3\n", "line 4.*duplicate key"),
        (CLEAN + "  updatse: 5\n", "imitate.updatse. Did you mean updates"),
        (CLEAN + "  updates: many\n", "imitate.updates.*'many'"),
        (CLEAN + "  updates: true\n", "imitate.updates"),
        (CLEAN + "  ema: 0,99\n", "decimal point"),
        (CLEAN + "  ema: .nan\n", "imitate.ema"),
        (CLEAN + "policy: {steps: true}\n", "policy.steps"),
        (CLEAN + "env: {options: {limit: .inf}}\n", "env.options"),
        (CLEAN + "policy: flow\n", "policy is a section"),
        (CLEAN + "policy: {horizon: 2, execute: 3}\n", "exceeds horizon"),
        (CLEAN + "stages: [distill, imitate]\n", "in that order"),
        (CLEAN + "stages: [imitate, online]\n", "need --env"),
        (CLEAN + "seed: !!python/object/apply:os.getpid []\n", "line 4"),
        (CLEAN + "a: &a [1]\nb: [*a, *a]\n", "aliases"),
        ("seed: " + "[" * 5000, "deeper"),
        ("#" * 200_000, "larger"),
        ("env:\n  id:\N{NO-BREAK SPACE}a\n  count: 2\n", "no-break space"),
        ("- 1\n", "key: value"),
        ("", "nothing to learn from"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, content)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "pusht"], "Did you mean push_t?"),
        (["train", "absent.yaml"], "absent.yaml does not exist"),
        (["train", "push_t", "online.round=3"], "online.round"),
        (["train", "push_t", "oops"], "key=value"),
        (["train", "push_t", "--data", "absent.zarr"], "absent.zarr does not exist"),
        (["train", "push_t", "--data", "."], "holds no data set"),
        (["train", TINY, "--env", "Pendulum-v1", "demonstrations=3"], "no scripted operator"),
        (["eval", "absent"], "neither a policy nor a finished run"),
    ],
)
def test_the_command_refuses_with_one_message_and_writes_nothing(tmp_path, arguments, cause):
    assert cause in refusal(*arguments, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_help_and_configs_do_not_wait_for_torch():
    program = "import sys, embodied.cli, embodied.inputs; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
