"""Arithmetic on tuples of float32, and their place in memory.

The simulator is scalar functions on tuples. Inlined into a loop over a block's lanes, they become
vector instructions; on a GPU, each thread runs one lane.
"""

from typing import Any

import numpy as np
from numba import njit

LANES = 64  # vehicles per block. A block holds one field of all its vehicles, then the next.

f32 = np.float32  # numba would widen any bare constant to float64
ZERO, HALF, ONE, TWO = f32(0), f32(0.5), f32(1), f32(2)

type Scalar = Any
type Vector = tuple[Scalar, Scalar, Scalar]
type Quad = tuple[Scalar, Scalar, Scalar, Scalar]
type Block = np.ndarray

# Reference counts and checks for division by zero would keep the loops scalar.
OPTIONS: dict[str, Any] = {
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
    "error_model": "numpy",
    "_nrt": False,
}
inlined = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)


@inlined
def get(block: Block, field: int, lane: int) -> Scalar:
    return block[field * LANES + lane]


@inlined
def get3(block: Block, field: int, lane: int) -> Vector:
    return get(block, field, lane), get(block, field + 1, lane), get(block, field + 2, lane)


@inlined
def get4(block: Block, field: int, lane: int) -> Quad:
    x, y, z = get3(block, field, lane)
    return x, y, z, get(block, field + 3, lane)


@inlined
def put(block: Block, field: int, lane: int, value: Scalar) -> None:
    block[field * LANES + lane] = value


@inlined
def put3(block: Block, field: int, lane: int, values: Vector) -> None:
    put(block, field, lane, values[0])
    put(block, field + 1, lane, values[1])
    put(block, field + 2, lane, values[2])


@inlined
def put4(block: Block, field: int, lane: int, values: Quad) -> None:
    put3(block, field, lane, (values[0], values[1], values[2]))
    put(block, field + 3, lane, values[3])


@inlined
def times(k: Scalar, a: Vector) -> Vector:
    return k * a[0], k * a[1], k * a[2]


@inlined
def plus(a: Vector, k: Scalar, b: Vector) -> Vector:
    """a + k·b"""
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@inlined
def plus4(a: Quad, k: Scalar, b: Quad) -> Quad:
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2], a[3] + k * b[3]


@inlined
def product(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def dot(a: Vector, b: Vector) -> Scalar:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def dot4(a: Quad, b: Quad) -> Scalar:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@inlined
def turned(q: Quad, by: Vector) -> Quad:
    """The quaternion product q·(0, by). Quaternions are wxyz, from the body to the world."""
    w, x, y, z = q
    a, b, c = by
    return (
        -x * a - y * b - z * c,
        w * a + y * c - z * b,
        w * b + z * a - x * c,
        w * c + x * b - y * a,
    )


@inlined
def body_z(q: Quad) -> Vector:
    """In the world's frame."""
    w, x, y, z = q
    return TWO * (x * z + w * y), TWO * (y * z - w * x), ONE - TWO * (x * x + y * y)


@inlined
def to_body(q: Quad, world: Vector) -> Vector:
    w, x, y, z = q
    forward = ONE - TWO * (y * y + z * z), TWO * (x * y + w * z), TWO * (x * z - w * y)
    left = TWO * (x * y - w * z), ONE - TWO * (x * x + z * z), TWO * (y * z + w * x)
    return dot(forward, world), dot(left, world), dot(body_z(q), world)
