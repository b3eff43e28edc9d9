"""Networks: encoders, heads, normalisation and the saved format."""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from policies.flight import FlightPolicy
    from policies.policy import Policy


def load(folder: str | PathLike[str]) -> Policy | FlightPolicy:
    """Open a saved policy, ready for `reset` and `act`."""
    # Imported here so that `policies.config` can be read without torch.
    from policies.saving import load_any

    return load_any(folder)
