"""Draws plain-coloured primitives under the headlight, with no graphics driver.

Each solid is tested only against the pixels in its bounding rectangle, in loops that become
vector instructions. A ray is `eye + t * direction` in the solid's frame, scaled so that t is the
depth along the optical axis.
"""

from typing import Any

import mujoco
import numba
import numpy as np
from mujoco.batch import Batch

from sims.arm.engines.base import VISIBLE_GROUPS, pixel_rays

_GEOM = mujoco.mjtGeom
PLANE, SPHERE, CAPSULE, CYLINDER, BOX = map(
    int,
    (
        _GEOM.mjGEOM_PLANE,
        _GEOM.mjGEOM_SPHERE,
        _GEOM.mjGEOM_CAPSULE,
        _GEOM.mjGEOM_CYLINDER,
        _GEOM.mjGEOM_BOX,
    ),
)
F = np.float32
NEAR, FAR, ZERO, ONE, TINY = F(0.005), F(1e6), F(0), F(1), F(1e-9)

_OPTIONS: dict[str, Any] = {
    "cache": True,
    "error_model": "numpy",
    "fastmath": {"contract", "arcp", "nsz", "nnan"},
}
_inline = numba.njit(inline="always", **_OPTIONS)


def can_draw(model: mujoco.MjModel) -> bool:
    seen = model.geom_group < VISIBLE_GROUPS
    plain = np.isin(model.geom_type, (PLANE, SPHERE, CAPSULE, CYLINDER, BOX))
    plain &= (model.geom_matid < 0) & (model.geom_rgba[:, 3] == 1)
    return bool(
        plain[seen].all() and not (model.nlight or model.nflex or model.cam_sensorsize.any())
    )


def draw(
    batch: Batch, ids: np.ndarray, cameras: tuple[int, ...], side: int
) -> tuple[np.ndarray, np.ndarray]:
    model, tints = batch.model, batch.expanded("geom_rgba")
    colours = np.empty((len(ids), len(cameras), side, side, 3), np.uint8)
    depths = np.empty(colours.shape[:-1], F)
    sizes = model.geom_size.astype(F)
    planes = model.geom_type == PLANE
    sizes[planes] = np.where(sizes[planes] > 0, sizes[planes], 100) * (1, 1, 0)
    numba.set_num_threads(min(batch.nthread, numba.config.NUMBA_NUM_THREADS))
    _draw_all(
        np.flatnonzero(model.geom_group < VISIBLE_GROUPS),
        model.geom_type,
        sizes,
        np.tile(model.geom_rgba, (len(ids), 1, 1)) if tints is None else tints[ids],
        *(batch.bind(name)[ids].astype(F) for name in ("geom_xpos", "geom_xmat")),
        *(batch.bind(name)[ids[:, None], cameras].astype(F) for name in ("cam_xpos", "cam_xmat")),
        pixel_rays(model, cameras, side),
        F(model.vis.headlight.ambient[0]),
        F(model.vis.headlight.diffuse[0]),
        colours,
        depths,
    )
    return colours, depths


@_inline
def _hit_box(eye: Any, ray: Any, size: Any, back: Any) -> tuple[F, F]:
    """The depth of the hit, or FAR, and the cosine between its normal and `back`."""
    enter, leave, facing = -FAR, FAR, ZERO
    for axis in range(3):
        inverse = ONE / (ray[axis] if abs(ray[axis]) > TINY else TINY)
        middle, half = -eye[axis] * inverse, size[axis] * abs(inverse)
        lit = back[axis] if inverse < 0 else -back[axis]
        facing = lit if middle - half > enter else facing
        enter, leave = max(enter, middle - half), min(leave, middle + half)
    return (enter if enter <= leave else FAR), facing


@_inline
def _hit_sphere(eye: Any, ray: Any, size: Any, back: Any) -> tuple[F, F]:
    square, along = _dot(ray, ray), _dot(eye, ray)
    margin = along * along - square * (_dot(eye, eye) - size[0] * size[0])
    t = (-along - np.sqrt(max(margin, ZERO))) / square
    return (t if margin > 0 else FAR), (_dot(eye, back) + t * _dot(ray, back)) / size[0]


@_inline
def _hit_cylinder(eye: Any, ray: Any, size: Any, back: Any) -> tuple[F, F]:
    flat_eye, flat_ray = (eye[0], eye[1], ZERO), (ray[0], ray[1] + TINY, ZERO)
    square, along = _dot(flat_ray, flat_ray), _dot(flat_eye, flat_ray)
    margin = along * along - square * (_dot(flat_eye, flat_eye) - size[0] * size[0])
    root = np.sqrt(max(margin, ZERO))
    wall, exit_wall = (-along - root) / square, (root - along) / square
    inverse = ONE / (ray[2] if abs(ray[2]) > TINY else TINY)
    middle, half = -eye[2] * inverse, size[2] * abs(inverse)
    enter, leave = max(wall, middle - half), min(exit_wall, middle + half)
    on_wall = (_dot(flat_eye, back) + wall * _dot(flat_ray, back)) / size[0]
    on_cap = back[2] if inverse < 0 else -back[2]
    return (enter if (margin > 0) & (enter <= leave) else FAR), (
        on_wall if wall >= enter else on_cap
    )


@_inline
def _dot(a: Any, b: Any) -> F:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_inline
def _column(matrix: Any, index: int) -> tuple[F, F, F]:
    return matrix[index], matrix[index + 3], matrix[index + 6]


@_inline
def _into(matrix: Any, v: Any) -> tuple[F, F, F]:
    """A vector of the world, in the frame that `matrix` orients."""
    return _dot(_column(matrix, 0), v), _dot(_column(matrix, 1), v), _dot(_column(matrix, 2), v)


@_inline
def _span(eye: Any, size: Any, axis: Any, back: Any, rays: Any) -> tuple[Any, Any]:
    """The pixels, along one of the picture's axes, that a box of this size may cover."""
    low, high, ahead = FAR, -FAR, False
    for corner in range(8):
        signs = (F(1 - 2 * (corner & 1)), F(1 - (corner & 2)), F(1 - (corner & 4) // 2))
        point = (
            signs[0] * size[0] - eye[0],
            signs[1] * size[1] - eye[1],
            signs[2] * size[2] - eye[2],
        )
        depth, offset = -_dot(point, back), _dot(point, axis)
        ahead |= depth > NEAR
        low = min(low, offset / depth if depth > NEAR else -FAR)
        high = max(high, offset / depth if depth > NEAR else FAR)
    return (np.searchsorted(rays, low), np.searchsorted(rays, high)) if ahead else (0, 0)


@_inline
def _cast(hit: Any, eye: Any, axes: Any, size: Any, rays: Any, label: int, buffers: Any) -> None:
    (right, down, back), (depths, facings, labels) = axes, buffers
    top, bottom = _span(eye, size, down, back, rays)
    left, end = _span(eye, size, right, back, rays)
    left, end = left - left % 8, min(end + -end % 8, len(rays))  # whole vectors are quicker
    across = rays[left:end]
    for row in range(top, bottom):
        y = rays[row]
        start = (y * down[0] - back[0], y * down[1] - back[1], y * down[2] - back[2])
        depth, facing, owner = depths[row, left:end], facings[row, left:end], labels[row, left:end]
        for i in range(len(across)):
            x = across[i]
            ray = (start[0] + x * right[0], start[1] + x * right[1], start[2] + x * right[2])
            t, lit = hit(eye, ray, size, back)
            nearer = (t > NEAR) & (t < depth[i])
            depth[i] = t if nearer else depth[i]
            facing[i] = lit if nearer else facing[i]
            owner[i] = label if nearer else owner[i]


@numba.njit(**_OPTIONS)
def _draw_solid(
    kind: int, extent: Any, eye: Any, axes: Any, rays: Any, label: int, buffers: Any
) -> None:
    radius, half = extent[0], extent[1]
    if kind in (BOX, PLANE):
        _cast(_hit_box, eye, axes, (extent[0], extent[1], extent[2]), rays, label, buffers)
    if kind in (CYLINDER, CAPSULE):
        _cast(_hit_cylinder, eye, axes, (radius, radius, half), rays, label, buffers)
    for end in range(2 if kind == CAPSULE else 1 if kind == SPHERE else 0):
        from_end = (eye[0], eye[1], eye[2] + (F(2 * end - 1) * half if kind == CAPSULE else ZERO))
        _cast(_hit_sphere, from_end, axes, (radius, radius, radius), rays, label, buffers)


@numba.njit(parallel=True, **_OPTIONS)
def _draw_all(
    geoms: Any,
    kinds: Any,
    sizes: Any,
    tints: Any,
    places: Any,
    matrices: Any,
    camera_places: Any,
    camera_matrices: Any,
    rays: Any,
    ambient: F,
    diffuse: F,
    colours: Any,
    depths: Any,
) -> None:
    count, cameras, side, _ = depths.shape
    for picture in numba.prange(count * cameras):
        sim, camera = np.int64(picture) // cameras, np.int64(picture) % cameras
        depth, frame = depths[sim, camera], camera_matrices[sim, camera]
        facing, labels = np.zeros((side, side), F), np.zeros((side, side), np.int32)
        depth[:] = FAR
        for geom in geoms:
            matrix, here, there = matrices[sim, geom], camera_places[sim, camera], places[sim, geom]
            eye = _into(matrix, (here[0] - there[0], here[1] - there[1], here[2] - there[2]))
            down = _into(matrix, (-frame[1], -frame[4], -frame[7]))
            axes = (_into(matrix, _column(frame, 0)), down, _into(matrix, _column(frame, 2)))
            _draw_solid(
                kinds[geom], sizes[geom], eye, axes, rays[camera], geom, (depth, facing, labels)
            )
        _shade(depth, facing, labels, tints[sim], ambient, diffuse, colours[sim, camera])


@numba.njit(**_OPTIONS)
def _shade(
    depths: Any, facings: Any, labels: Any, tints: Any, ambient: F, diffuse: F, colours: Any
) -> None:
    depth, facing, label, colour = depths.ravel(), facings.ravel(), labels.ravel(), colours.ravel()
    for i in range(len(depth)):
        empty = depth[i] == FAR
        facing[i] = ZERO if empty else F(255) * min(ambient + diffuse * max(facing[i], ZERO), ONE)
        depth[i] = ZERO if empty else depth[i]
    for i in range(len(depth)):
        for channel in range(3):
            colour[3 * i + channel] = np.uint8(facing[i] * tints[np.uint32(label[i]), channel])
