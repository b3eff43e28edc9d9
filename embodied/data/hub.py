"""`hf://owner/name`, or `hf://owner/name@revision`, names a repository on Hugging Face's hub."""

from pathlib import Path

from embodied.spec import InputError

PREFIX = "hf://"


def locate(source: str | Path, kind: str) -> Path:
    """The folder of a `dataset` or a `model`, which is downloaded if need be."""
    if not str(source).startswith(PREFIX):
        return Path(source).expanduser()
    from huggingface_hub import snapshot_download

    name, _, revision = str(source).removeprefix(PREFIX).partition("@")
    try:
        return Path(snapshot_download(name, repo_type=kind, revision=revision or None))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot download the {kind} {name}: {error}") from error
