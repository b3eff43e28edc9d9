"""Networks: encoders, heads, normalisation and the saved format."""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from policies.policy import Policy


def load(folder: str | PathLike[str]) -> "Policy":
    """Open a saved policy, ready for `reset` and `act`."""
    # Imported here so that `policies.config` can be read without torch.
    from policies.saving import load_policy

    return load_policy(folder)
