"""ROS messages of either version as arrays, from a live topic or from a bag."""

import io
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype
from scipy.spatial.transform import Rotation

# Each one's type, and the channels that hold red, green and blue.
COLOURS = {
    "rgb8": ("u1", 3, [0, 1, 2]),
    "bgr8": ("u1", 3, [2, 1, 0]),
    "rgba8": ("u1", 4, [0, 1, 2]),
    "bgra8": ("u1", 4, [2, 1, 0]),
    "mono8": ("u1", 1, [0, 0, 0]),
}
DEPTHS = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}  # to metres
_POINT_TYPES = {7: "f4", 8: "f8"}  # of sensor_msgs/PointField


class Unusable(ValueError):
    """A message is not what the robot map expects. The text goes on from "the topic X"."""


def deserialiser(version: int, name: str, definition: str | None) -> Callable[[bytes], Any]:
    """Without a definition, the type must be a standard one."""
    name = normalize_msgtype(name)
    store = get_typestore(Stores.EMPTY if definition else Stores.LATEST)
    if definition:
        store.register(get_types_from_msg(definition, name))
    elif name not in store.fielddefs:
        raise Unusable(f"has the type {name}, which is not a standard message")
    read = store.deserialize_ros1 if version == 1 else store.deserialize_cdr
    return lambda content: read(content, name)


def require(message: Any, *kinds: str) -> str:
    package, _, kind = str(message.__msgtype__).split("/")
    if kind not in kinds:
        raise Unusable(f"has the type {package}/{kind}, not {' or '.join(kinds)}")
    return kind


def stamp(message: Any) -> float | None:
    """In seconds, if it has one that was filled in."""
    time = getattr(getattr(message, "header", None), "stamp", None)
    return (time.sec + time.nanosec / 1e9 or None) if time else None


def joints(message: Any, names: Sequence[str], field: str = "position") -> np.ndarray:
    require(message, "JointState")
    return by_name(message.name, getattr(message, field), names, field)


def by_name(found: Sequence[str], values: Any, names: Sequence[str], what: str) -> np.ndarray:
    if missing := [name for name in names if name not in found]:
        raise Unusable(f"lacks the joint {missing[0]}. Found instead: {', '.join(found)}")
    if len(values) != len(found):
        raise Unusable(f"has {len(values)} values of {what} for {len(found)} joints")
    return np.array([values[found.index(name)] for name in names], float)


def pose(message: Any, matrix: str | None, home: Rotation) -> np.ndarray:
    """The position, and the rotation vector that turns `home` into the orientation."""
    if matrix:
        if np.shape(getattr(message, matrix, ())) != (16,):
            raise Unusable(f"has no field {matrix} with 16 numbers")
        columns = np.array(getattr(message, matrix)).reshape(4, 4)
        position, rotation = columns[3, :3], Rotation.from_matrix(columns[:3, :3].T)
    else:
        require(message, "PoseStamped")
        position, turn = np.array(_xyz(message.pose.position)), message.pose.orientation
        rotation = Rotation.from_quat([*_xyz(turn), turn.w])
    return np.concatenate([position, (rotation * home.inv()).as_rotvec()])


def wrench(message: Any) -> np.ndarray:
    require(message, "WrenchStamped")
    return np.array([*_xyz(message.wrench.force), *_xyz(message.wrench.torque)])


def twist(message: Any) -> np.ndarray:
    require(message, "TwistStamped")
    return np.array([*_xyz(message.twist.linear), *_xyz(message.twist.angular)])


def image(message: Any) -> np.ndarray:
    """(height, width, 3) of RGB."""
    if require(message, "Image", "CompressedImage") == "CompressedImage":
        pixels = np.asarray(_opened(message.data, message.format).convert("RGB"))
        # OpenCV writes files from BGR, so one that was handed RGB has the two swapped.
        return pixels[..., ::-1] if message.format.endswith("compressed rgb8") else pixels
    dtype, channels, order = _encoding(message.encoding, COLOURS)
    pixels = _rows(message, dtype, channels)
    if message.encoding == "rgb8":
        return pixels
    return np.stack([pixels[..., channel] for channel in order], 2)


def depth(message: Any) -> np.ndarray:
    """(height, width) in metres, with zero where there is no reading."""
    if require(message, "Image", "CompressedImage") == "Image":
        dtype, unit = _encoding(message.encoding, DEPTHS)
        metres = _rows(message, dtype, 1)[..., 0] * np.float32(unit)
        return np.nan_to_num(metres, copy=False, posinf=0, neginf=0)
    dtype, unit = _encoding(message.format.partition(";")[0], DEPTHS)
    values = np.asarray(_opened(message.data[12:], message.format), np.float32)
    _, scale, offset = struct.unpack_from("<iff", message.data)
    if dtype == "f4":  # stored as quantised inverse depth
        return np.divide(scale, values - offset, out=np.zeros_like(values), where=values > 0)
    return values * np.float32(unit)


def points(message: Any, count: int) -> np.ndarray:
    """(count, 3), evenly spread over the finite ones."""
    require(message, "PointCloud2")
    fields = {field.name: field for field in message.fields if field.datatype in _POINT_TYPES}
    if not fields.keys() >= {*"xyz"}:
        raise Unusable(f"lacks x, y and z as floats. Found: {[f.name for f in message.fields]}")
    order = ">" if message.is_bigendian else "<"
    x, y, z = (
        np.ndarray(
            (message.height, message.width),
            order + _POINT_TYPES[fields[axis].datatype],
            message.data,
            fields[axis].offset,
            (message.row_step, message.point_step),
        ).ravel()
        for axis in "xyz"
    )
    seen = np.flatnonzero(np.isfinite(x + y + z) & ((x != 0) | (y != 0) | (z != 0)))
    if not len(seen):
        raise Unusable("has an empty point cloud")
    kept = seen[np.arange(count) * len(seen) // count]
    return np.stack([x[kept], y[kept], z[kept]], 1, dtype=np.float32)


def _encoding[T](name: str, known: dict[str, T]) -> T:
    if name not in known:
        raise Unusable(f"has the encoding {name}, not one of {', '.join(known)}")
    return known[name]


def _rows(message: Any, dtype: str, channels: int) -> np.ndarray:
    kind = np.dtype(dtype).newbyteorder(">" if message.is_bigendian else "<")
    shape = (message.height, message.width, channels)
    strides = (message.step, channels * kind.itemsize, kind.itemsize)
    if message.step < shape[1] * strides[1] or len(message.data) < shape[0] * message.step:
        raise Unusable(f"has too few bytes for {shape[1]} x {shape[0]} in {message.encoding}")
    return np.ndarray(shape, kind, message.data, 0, strides)


def _opened(content: np.ndarray, form: str) -> Image.Image:
    try:
        picture = Image.open(io.BytesIO(content), formats=("JPEG", "PNG"))
        picture.load()
    except (OSError, Image.DecompressionBombError) as error:
        raise Unusable(f"has the format {form!r}, and no whole JPEG or PNG") from error
    return picture


def _xyz(vector: Any) -> list[float]:
    return [vector.x, vector.y, vector.z]
