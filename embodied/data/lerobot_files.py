"""LeRobot's data sets, v2 and v3, read straight from their Parquet files and videos."""

import json
import math
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from embodied.data import videos
from embodied.data.episode import Dataset
from embodied.data.frames import EncodedFrames, feature_shape, identity_of
from embodied.data.recordings import REWARD, SUCCESS, TERMINATED, Recording, split, to_episodes
from embodied.spec import ACTION, ActionSpec, InputError, Interface, Kind
from embodied.spec.observations import Shape, feature_names

# `next.done` is left alone: it is also set at a time limit.
_SIGNALS = {
    ACTION: ACTION,
    "next.reward": REWARD,
    "next.success": SUCCESS,
    "next.terminated": TERMINATED,
}
_ORDER = ["episode_index", "frame_index"]


def recognises(path: Path) -> bool:
    return (path / "meta" / "info.json").is_file()


def read(path: Path) -> Dataset:
    try:
        return _Reader(path).read()
    except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
        raise InputError(f"{path} is cut off or damaged: {error}") from error


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path, self._info = path, json.loads((path / "meta" / "info.json").read_bytes())
        version = str(self._info["codebase_version"])
        if not version.startswith(("v2.", "v3.")):
            raise InputError(f"{path} is LeRobot {version}; only v2 and v3 can be read.")
        self._v3, self._described = version.startswith("v3."), self._info["features"]
        if ACTION not in self._described:
            raise InputError(f"{path} has no action, only {', '.join(self._described)}.")
        keys = tuple(
            key
            for key, feature in self._described.items()
            if key.startswith("observation.") and feature["dtype"] != "string"
        )
        self._keys = dict(zip(feature_names(keys), keys, strict=True))  # our name -> theirs

    def read(self) -> Dataset:
        features = {n: feature_shape(n, self._shape(k), self._path) for n, k in self._keys.items()}
        action = ActionSpec(shape=self._shape(ACTION), rate_hz=self._info["fps"])
        interface = Interface(features=features, action=action)
        recordings = self._recordings(interface) if self._info["total_frames"] else []
        return Dataset(interface, to_episodes(recordings, str(self._path)))

    def _recordings(self, interface: Interface) -> list[Recording]:
        states = {name: self._keys[name] for name in interface.of_kind(Kind.STATE, Kind.PRIVILEGED)}
        signals = {ours: theirs for theirs, ours in _SIGNALS.items() if theirs in self._described}
        wanted = [*_ORDER, "task_index", *states.values(), *signals.values()]
        tables = {f: pq.read_table(f, columns=wanted) for f in self._path.glob("data/*/*.parquet")}
        if (frames := sum(map(len, tables.values()))) != (total := self._info["total_frames"]):
            raise InputError(f"{self._path} is cut off: it has {frames} of its {total} frames.")
        files = {n: file for file, t in tables.items() for n in t[_ORDER[0]].unique().to_pylist()}
        table = pa.concat_tables(tables.values()).sort_by([(name, "ascending") for name in _ORDER])

        numbers, firsts, lengths = np.unique(table[_ORDER[0]], True, return_counts=True)
        columns = self._columns(table, states), self._columns(table, signals)
        recordings = split(*columns, lengths.cumsum(), str(self._path))
        tasks, cuts = self._tasks(), self._cuts()
        for row, number in enumerate(numbers.tolist()):
            for name in interface.of_kind(Kind.IMAGE, Kind.POINTS):
                recordings[row].observations[name] = self._frames(
                    name, number, int(lengths[row]), files[number], cuts.get(number)
                )
            task = tasks.get(table["task_index"][firsts[row]].as_py())
            recordings[row] = recordings[row]._replace(task=task)
        return recordings

    def _columns(self, table: Any, keys: dict[str, str]) -> dict[str, np.ndarray]:
        return {name: _column(table[key], self._shape(key)) for name, key in keys.items()}

    def _frames(self, name: str, number: int, length: int, table: Path, cut: Any) -> EncodedFrames:
        key, where = self._keys[name], f"{name} in episode {number} of {self._path}"
        if self._described[key]["dtype"] != "video":
            decode = partial(_embedded, table, key, number, self._shape(key))
            return EncodedFrames(name, length, decode, identity_of(table, key, number), where)
        if self._v3:
            place = {part: cut[f"videos/{key}/{part}"] for part in ("chunk_index", "file_index")}
            times = (cut[f"videos/{key}/{end}_timestamp"] for end in ("from", "to"))
            start, stop = (time - 0.5 / self._info["fps"] for time in times)
        else:
            place = {"episode_chunk": number // self._info["chunks_size"], "episode_index": number}
            start, stop = 0, math.inf
        file = self._path / self._info["video_path"].format(video_key=key, **place)
        identity = identity_of(file, start, stop, length) if file.exists() else f"missing {file}"
        return EncodedFrames(
            name, length, partial(videos.decode, file, start, stop), identity, where
        )

    def _cuts(self) -> dict[int, Any]:
        """Where in v3's shared videos each episode lies."""
        rows = []
        for file in self._path.glob("meta/episodes/*/*.parquet"):
            names = [name for name in pq.read_schema(file).names if name.startswith("videos/")]
            rows += pq.read_table(file, columns=[_ORDER[0], *names]).to_pylist()
        return {row[_ORDER[0]]: row for row in rows}

    def _tasks(self) -> dict[int, str]:
        if self._v3:
            rows = pq.read_table(self._path / "meta" / "tasks.parquet").to_pylist()
        else:
            lines = (self._path / "meta" / "tasks.jsonl").read_bytes().splitlines()
            rows = [json.loads(line) for line in lines if line.strip()]
        # v3 keeps the words as pandas' index, whose column has had more than one name.
        return {r["task_index"]: v for r in rows for v in r.values() if isinstance(v, str)}

    def _shape(self, key: str) -> Shape:
        return tuple(self._described[key]["shape"])


def _column(column: Any, shape: Shape) -> np.ndarray:
    values = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    values = getattr(values, "storage", values)  # matrices are an extension type
    while pa.types.is_nested(values.type):
        values = values.flatten()
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(len(column), *shape)


def _embedded(file: Path, key: str, number: int, shape: Shape) -> Iterator[np.ndarray]:
    """Arrays, or PNGs, that lie in the table itself."""
    table = pq.read_table(file, columns=[key, *_ORDER], filters=[(_ORDER[0], "=", number)])
    for batch in table.sort_by(_ORDER[1]).to_batches(videos.FRAMES_AT_ONCE):
        if pa.types.is_struct(batch[key].type):
            pictures = (Image.open(BytesIO(cell["bytes"])) for cell in batch[key].to_pylist())
            yield np.stack([np.asarray(picture.convert("RGB")) for picture in pictures])
        else:
            yield _column(batch[key], shape)
