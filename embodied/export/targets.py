"""`embodied export`. The folder appears only once the export has passed its check."""

import shutil
from pathlib import Path

import torch

from embodied import files
from embodied.export import c_code, crazyflie, onnx_model
from embodied.flight.config import FlightConfig
from embodied.flight.record import FlightRecord
from embodied.run_folder import config_around
from embodied.spec import InputError
from policies.flight import FlightPolicy
from policies.saving import DESCRIPTION, load_any, policy_folder
from sims.quadrotor.airframe import WIRING, Airframe, load_airframe


def export(
    path: Path, target: str, out: Path, force: bool = False, airframe: str | None = None
) -> list[str]:
    """Returns what to tell the user."""
    torch.set_num_threads(1)
    policy, folder, record = load_any(path), policy_folder(path), None
    if isinstance(policy, FlightPolicy):
        record = FlightRecord.read(folder)
        if target == "crazyflie" or airframe:
            rewired = _rewired(record.airframe, folder, airframe)
            record = record.model_copy(update={"airframe": rewired})
    elif target == "crazyflie" or airframe:
        raise InputError(f"{path} is not a quadrotor's policy. Use --target c or onnx alone.")

    with files.new_folder(out) as draft:
        if target == "crazyflie":
            assert isinstance(policy, FlightPolicy)
            assert record is not None
            notes = crazyflie.write(policy, record, draft, force)
        elif target == "c":
            notes = c_code.write(policy, draft, record.airframe.max_rpm if record else None)
        else:
            notes = onnx_model.write(policy, draft)
        shutil.copy(folder / DESCRIPTION, draft)
    if record and not record.score.passed:
        notes.append(f"This policy FAILED its test: {record.score.describe()}.")
    return notes


def _rewired(trained: Airframe, policy: Path, source: str | None) -> Airframe:
    """The airframe that a policy learned, with the wiring in the file `source`."""
    if source is None:
        run = config_around(policy)
        original = run.airframe if isinstance(run, FlightConfig) else ""
        if Path(original).is_file() and load_airframe(original) != trained:
            raise InputError(
                f"{original} has changed since training. To export with it, add --airframe."
            )
        return trained
    given = load_airframe(source)
    if changed := [
        key for key, value in given if value != getattr(trained, key) and key not in WIRING
    ]:
        raise InputError(
            f"{source} differs in {', '.join(changed)} from the airframe that this policy "
            "learned. Train again, into a new folder."
        )
    return given
