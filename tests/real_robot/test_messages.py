import io
import struct
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from real_robot import messages

RGB = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10


def message(kind, data, **fields):
    content = np.frombuffer(data, np.uint8)
    return SimpleNamespace(__msgtype__=f"sensor_msgs/msg/{kind}", data=content, **fields)


def raw(pixels, encoding, big=False):
    rows = b"".join(row.tobytes() + b"pad" for row in pixels)
    size = {"height": len(pixels), "width": pixels.shape[1], "step": pixels[0].nbytes + 3}
    return message("Image", rows, encoding=encoding, is_bigendian=big, **size)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    "sent",
    [
        raw(RGB, "rgb8"),
        raw(RGB[..., ::-1], "bgr8"),
        raw(np.dstack([RGB[..., ::-1], RGB[..., :1]]), "bgra8"),
        message("CompressedImage", png(RGB), format="rgb8; png compressed bgr8"),
        message("CompressedImage", png(RGB[..., ::-1]), format="rgb8; png compressed rgb8"),
    ],
)
def test_every_form_of_an_image_gives_the_same(sent):
    assert (messages.image(sent) == RGB).all()


def test_every_form_of_a_depth_map_gives_metres():
    millimetres, inverse = np.uint16([[0, 500, 2000]]), struct.pack("<iff", 0, 10100, -1009)
    for sent in (
        raw(millimetres.astype(">u2"), "16UC1", big=True),
        raw(np.float32([[np.nan, 0.5, 2]]), "32FC1"),
        message("CompressedImage", bytes(12) + png(millimetres), format="16UC1; compressedDepth"),
        message(
            "CompressedImage",
            inverse + png(np.uint16([[0, 19191, 4041]])),
            format="32FC1; compressedDepth png",
        ),
    ):
        assert messages.depth(sent) == pytest.approx(np.array([[0, 0.5, 2]]))


def test_a_cloud_is_read_by_its_offsets_without_its_gaps():
    points = [(1, 2, 3), (np.nan, 0, 0), (0, 0, 0), (4, 5, 6)]
    rows = [
        b"".join(struct.pack(">f4xff", z, x, y) for x, y, z in row) + bytes(5)
        for row in (points[:2], points[2:])
    ]
    fields = [
        SimpleNamespace(name=n, offset=at, datatype=7) for n, at in (("x", 8), ("y", 12), ("z", 0))
    ]
    size = {"height": 2, "width": 2, "point_step": 16, "row_step": 37}
    sent = message("PointCloud2", b"".join(rows), fields=fields, is_bigendian=True, **size)
    assert messages.points(sent, 4).tolist() == [[1, 2, 3]] * 2 + [[4, 5, 6]] * 2


def test_what_cannot_be_read_says_what_it_is():
    short = raw(RGB, "rgb8")
    short.height = 3
    for read, sent, text in (
        (messages.image, short, "too few bytes"),
        (messages.image, raw(RGB, "16UC1"), "encoding 16UC1"),
        (messages.image, message("CompressedImage", png(RGB)[:40], format="png"), "no whole JPEG"),
        (messages.wrench, short, "type sensor_msgs/Image, not WrenchStamped"),
    ):
        with pytest.raises(messages.Unusable, match=text):
            read(sent)
