"""Boxes and heatmaps drawn over imagery. Every function returns a new picture."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from boxless.core.files import atomic
from boxless.core.records import Detections, Floats, Pixels
from boxless.data.folders import RESULT_MARK

Colour = tuple[int, int, int]
FONT, FONT_SIZE = cv2.FONT_HERSHEY_SIMPLEX, 0.4

# Bright enough for dark water and forest, and dark enough for a chart on white.
_PALETTE = (
    "#2f8fff", "#ff8a00", "#19b866", "#f5365c", "#a66bff",
    "#00b8c4", "#ff63c3", "#c9a800", "#b5733c", "#8894a6",
)  # fmt: skip


def hex_colour(index: int) -> str:
    return _PALETTE[index % len(_PALETTE)]


def class_colour(index: int) -> Colour:
    red, green, blue = bytes.fromhex(hex_colour(index)[1:])
    return red, green, blue


def draw_boxes(pixels: Pixels, boxes: Floats, colour: Colour, thickness: int = 2) -> Pixels:
    canvas = pixels.copy()
    for box in boxes:
        _outline(canvas, box, colour, thickness)
    return canvas


def draw_detections(pixels: Pixels, found: Detections, classes: Sequence[str]) -> Pixels:
    """Each box in its class's colour, under its name and score where those would hide no other box."""
    canvas, taken = pixels.copy(), np.zeros(pixels.shape[:2], bool)
    found = found[np.argsort(-found.scores, kind="stable")]
    corners = found.boxes.round().astype(int).clip(0)
    for (x1, y1, x2, y2), label in zip(corners[::-1], found.labels[::-1], strict=True):
        _outline(canvas, np.array([x1, y1, x2, y2]), class_colour(label), 2)
        taken[y1:y2, x1:x2] = True
    named = set()
    for (x1, y1, _, _), label, score in zip(corners.tolist(), found.labels, found.scores, strict=True):
        text = f"{classes[label]} {score:.2f}"
        (width, height), below = cv2.getTextSize(text, FONT, FONT_SIZE, 1)
        left, top = max(0, min(x1, canvas.shape[1] - width - 4)), max(0, y1 - height - below)
        spot = np.s_[top : top + height + below, left : left + width + 4]
        if label not in named or not taken[spot].any():  # each class's best box tells its colour
            named.add(label)
            canvas[spot], taken[spot] = class_colour(label), True
            cv2.putText(canvas, text, (left + 2, top + height), FONT, FONT_SIZE, (0, 0, 0), 1, cv2.LINE_AA)
    return canvas


def draw_heat(pixels: Pixels, heat: Floats) -> Pixels:
    """Tint by a map [h, w] of values from 0 to 1 that spans the picture. Cold ground stays visible."""
    height, width = pixels.shape[:2]
    level = cv2.resize(heat.astype(np.float32), (width, height), interpolation=cv2.INTER_LINEAR).clip(0, 1)
    tint = cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]  # red ground would pass for heat
    weight = 0.3 + 0.35 * level[..., None]
    blend: Pixels = (weight * tint + (1 - weight) * grey).astype(np.uint8)
    return blend


def encode_jpeg(pixels: Pixels, quality: int = 92) -> bytes:
    return cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def save_picture(pixels: Pixels, path: Path) -> None:
    with atomic(path) as draft:
        Image.fromarray(pixels).save(draft, "JPEG", quality=92, comment=RESULT_MARK)


def _outline(canvas: Pixels, box: Floats, colour: Colour, thickness: int) -> None:
    x1, y1, x2, y2 = (round(edge) for edge in box)
    cv2.rectangle(canvas, (x1, y1), (x2 - 1, y2 - 1), colour, thickness)
