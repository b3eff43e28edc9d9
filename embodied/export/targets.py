"""`embodied export`. The folder appears only once the export has passed its check."""

from pathlib import Path

import torch

from embodied import files
from embodied.export import c_code, crazyflie, onnx_model
from embodied.flight.config import FlightConfig
from embodied.flight.record import FlightRecord
from embodied.run_folder import config_around
from embodied.spec import InputError
from embodied.spec.settings_files import shipped
from policies.flight import FlightPolicy
from policies.folders import policy_folder
from policies.saving import load_any, write_description
from policies.vla.checkpoints import write_checkpoint
from policies.vla.policy import VlaPolicy
from sims.quadrotor.airframe import WIRING, Airframe, load_airframe


def export(
    path: Path, target: str, out: Path, force: bool = False, airframe: str | None = None
) -> list[str]:
    """Returns what to tell the user."""
    torch.set_num_threads(1)
    policy, record = load_any(path), None
    if isinstance(policy, VlaPolicy) != (target == "lerobot"):
        raise InputError(
            "A VLA exports with --target lerobot alone, and no other policy does. "
            "To drive a robot with one from a small board, use `embodied serve`."
        )
    if isinstance(policy, VlaPolicy):
        with files.new_folder(out) as draft:
            write_checkpoint(policy, draft, out)
            load_any(draft)
        return [f"lerobot opens it as --policy.path={out}"]
    if isinstance(policy, FlightPolicy):
        record = FlightRecord.read(folder := policy_folder(path))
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
        write_description(policy, draft)
    if record and not record.score.passed:
        notes.append(f"This policy FAILED its test: {record.score.describe()}.")
    return notes


def _rewired(trained: Airframe, policy: Path, source: str | None) -> Airframe:
    """The airframe that a policy learned, with the wiring in the file `source`."""
    if source is None:
        run = config_around(policy)
        if not isinstance(run, FlightConfig):  # the policy has left its run
            return trained
        if not shipped("airframe").get(run.airframe, Path(run.airframe)).is_file():
            raise InputError(
                f"{run.airframe} is not here, and its wiring may have been corrected. Give it "
                "with --airframe, or export a copy of the policy's folder, as it was trained."
            )
        if load_airframe(run.airframe) != trained:
            raise InputError(
                f"{run.airframe} has changed since training. To export with it, add --airframe."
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
