"""From a preset or a YAML file, and `key=value` overrides, to a checked config."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent

from embodied.config import Config
from embodied.spec import InputError

MAX_BYTES = 100_000
MAX_DEPTH = 16

_PACKAGE = Path(__file__).parent
# A wheel carries the checkout's `configs/` inside the package.
PRESETS = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs" / "presets"


def presets() -> dict[str, str]:
    """Each preset's name, and the comment on its first line."""
    return {
        path.stem: path.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
        for path in sorted(PRESETS.glob("*.yaml"))
    }


def load_config(source: str | None, options: Mapping[str, Any], overrides: Sequence[str]) -> Config:
    """`options` maps dotted keys to values. They override the file, and `overrides` them."""
    tree = _read(source) if source else {}
    for key, value in options.items():
        _assign(tree, key, value)
    for override in overrides:
        key, equals, text = override.partition("=")
        if not key or not equals:
            raise InputError(f"Expected key=value, but got {override}.")
        _assign(tree, key, _parse(os.fsencode(text), override))
    try:
        return Config.model_validate(_over_defaults(Config.model_construct(), tree))
    except ValidationError as error:
        raise InputError(_explain(error.errors()[0])) from None


def _read(source: str) -> dict[str, Any]:
    path = PRESETS / f"{source}.yaml" if source in presets() else Path(source)
    if not path.is_file():
        if path.suffix:
            raise InputError(f"The config file {source} does not exist.")
        raise InputError(f"There is no preset {source}. {_suggest(source, presets())}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{source} is larger than a config may be ({MAX_BYTES:,} bytes).")
    tree = _parse(path.read_bytes(), source)
    if not isinstance(tree, dict | None):
        raise InputError(f"{source} must hold `key: value` lines.")
    return tree or {}


def _parse(text: bytes, source: str) -> Any:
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


def _assign(tree: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for section in sections:
        if tree.get(section) is None:
            tree[section] = {}
        if not isinstance(tree[section], dict):
            raise InputError(f"Cannot set {key}: {section} is {tree[section]!r}, not a section.")
        tree = tree[section]
    tree[last] = value


def _over_defaults(defaults: BaseModel, tree: dict[str, Any]) -> dict[str, Any]:
    """Setting one key of a section keeps that section's other defaults, not its class's."""
    merged = defaults.model_dump(exclude_unset=True) | tree
    for key, value in tree.items():
        if key not in type(defaults).model_fields:
            continue
        default = getattr(defaults, key)
        if isinstance(default, BaseModel) and isinstance(value, dict):
            merged[key] = _over_defaults(default, value)
        elif key in ("data", "stages", "inputs") and isinstance(value, str):
            merged[key] = [value]
    return merged


def _explain(error: Mapping[str, Any]) -> str:
    location = [str(part) for part in error["loc"]]
    key, given = ".".join(location), error["input"]
    if error["type"] == "extra_forbidden":
        return f"Unknown key {key}. {_suggest(location[-1], _fields(location[:-1]))}"
    if error["type"] == "value_error":
        return f"{key or 'The config'}: {error['ctx']['error']}."
    if error["type"] == "model_type":
        return f"{key} is a section, not {given!r}. Its keys are {', '.join(_fields(location))}."
    comma = isinstance(given, str) and re.fullmatch(r"-?\d+,\d+\S*", given)
    hint = " Write numbers with a decimal point, and no commas." if comma else ""
    return f"{key}: {error['msg']}, but it is {given!r}.{hint}"


def _fields(location: Sequence[str]) -> Iterable[str]:
    model: Any = Config
    for part in location:
        annotation = model.model_fields[part].annotation
        model = (get_args(annotation) or [annotation])[0]
    return list(model.model_fields)


def _suggest(given: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(given, choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."
