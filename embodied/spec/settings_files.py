"""Reading the YAML files that users type, with one clear message for each mistake."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

from embodied.spec import InputError

MAX_BYTES = 100_000
MAX_DEPTH = 16

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the checkout's `configs/` inside the package.
_CONFIGS = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"


def shipped(kind: str) -> dict[str, Path]:
    """The files of one kind, such as "preset", that come with the package, by name."""
    return {path.stem: path for path in sorted((_CONFIGS / f"{kind}s").glob("*.yaml"))}


def summaries(kind: str) -> dict[str, str]:
    """Each shipped file's name, and the comment on its first line."""
    return {
        name: path.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
        for name, path in shipped(kind).items()
    }


def locate(source: str, kind: str) -> Path:
    """`source` is a path, or the name of a shipped file of that kind."""
    path = shipped(kind).get(source, Path(source))
    if not path.is_file():
        if path.suffix in (".yaml", ".yml") or len(path.parts) > 1:
            raise InputError(f"The file {source} does not exist.")
        raise InputError(f"There is no {kind} {source}. {_suggest(source, shipped(kind))}")
    return path


def read(source: str, kind: str) -> dict[str, Any]:
    path = locate(source, kind)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{source} is larger than a config may be ({MAX_BYTES:,} bytes).")
    tree = parse(path.read_bytes(), source)
    if not isinstance(tree, dict | None):
        raise InputError(f"{source} must hold `key: value` lines.")
    return tree or {}


def parse(text: bytes, source: str) -> Any:
    """YAML 1.2, in which 1e-4 is a number and a duplicate key is an error."""
    try:
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(text):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            # Aliases let a small file expand without limit.
            if depth > MAX_DEPTH or isinstance(event, AliasEvent):
                raise InputError(
                    f"{source}, line {event.start_mark.line + 1}: a config may not use aliases, "
                    f"or nest deeper than {MAX_DEPTH}."
                )
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        pasted = "\N{NO-BREAK SPACE}".encode() in text
        hint = ". It holds a no-break space, which YAML does not read as a space" if pasted else ""
        raise InputError(f"{where}: {getattr(error, 'problem', None) or error}{hint}") from None


def validate[T: BaseModel](model: type[T], tree: Mapping[str, Any], source: str) -> T:
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        # A mistyped key is also a missing one, and the better thing to name.
        first = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        raise InputError(f"{source}: {_explain(model, first)}") from None


def _explain(model: type[BaseModel], error: Mapping[str, Any]) -> str:
    # pydantic also names the member of a union that it tried.
    location = [str(part) for part in error["loc"] if not re.search(r"\[|^constrained-", str(part))]
    key, given = ".".join(location), error["input"]
    if error["type"] == "extra_forbidden":
        return f"Unknown key {key}. {_suggest(location[-1], _fields(model, location[:-1]))}"
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}.".removeprefix(": ")
    if error["type"] == "model_type":
        keys = ", ".join(_fields(model, location))
        return f"{key} is a section, not {given!r}. Its keys are {keys}."
    if error["type"] == "missing":
        return f"{key} is missing."
    comma = isinstance(given, str) and re.fullmatch(r"-?\d+,\d+\S*", given)
    hint = " Write numbers with a decimal point, and no commas." if comma else ""
    return f"{key}: {error['msg']}, but it is {given!r}.{hint}"


def _fields(model: Any, location: Sequence[str]) -> Iterable[str]:
    for part in location:
        if part in model.model_fields:  # the others are places in a list or a mapping
            model = _model_in(model.model_fields[part].annotation)
    return list(model.model_fields)


def _model_in(annotation: Any) -> Any:
    if hasattr(annotation, "model_fields"):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _suggest(given: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(given, choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."
