"""A drawn face that the tracker finds, and whose mouth opens with a sound's level."""

import cv2
import numpy as np

from avste.media.audio import Audio
from avste.media.video import Image
from avste.rates import SAMPLES_PER_FRAME

SKIN, SHADE, HAIR, LIP = (232, 190, 160), (196, 146, 118), (62, 44, 40), (188, 98, 96)
WHITE, DARK = (250, 248, 244), (40, 24, 28)


def talking_face(audio: Audio) -> list[Image]:
    """An RGB picture `[480, 640, 3]` for each 40 ms of 16 kHz audio."""
    frames = audio[: len(audio) // SAMPLES_PER_FRAME * SAMPLES_PER_FRAME]
    levels = frames.reshape(-1, SAMPLES_PER_FRAME).std(axis=1)
    head = _head()
    return [_with_mouth(head, opening) for opening in np.sqrt(levels / levels.max())]


def _head() -> Image:
    wall = np.linspace((196, 214, 222), (150, 176, 192), 480)
    image = wall[:, None].repeat(640, 1).astype(np.uint8)
    _pair(image, (0, 520), (210, 120), (44, 74, 108))  # shoulders
    _pair(image, (0, 200), (128, 150), HAIR)
    _pair(image, (0, 380), (50, 62), SHADE)  # neck
    _pair(image, (108, 232), (15, 28), SHADE)  # ears
    _pair(image, (0, 232), (108, 142), SKIN)
    shaded = image.copy()
    _pair(shaded, (45, 200), (32, 17), SHADE)  # eye sockets
    _pair(shaded, (17, 240), (6, 30), SHADE)  # sides of the nose
    _pair(shaded, (0, 268), (24, 9), SHADE)
    image = np.where(
        (image == SKIN).all(-1, keepdims=True), cv2.GaussianBlur(shaded, (0, 0), 5), image
    )
    _pair(image, (0, 108), (92, 38), HAIR)
    _pair(image, (47, 177), (29, 5), HAIR)  # brows
    _pair(image, (45, 203), (22, 10), HAIR)
    _pair(image, (45, 205), (20, 8), WHITE)
    _pair(image, (45, 204), (9, 9), DARK)
    _pair(image, (11, 267), (6, 3), (130, 84, 70))  # nostrils
    return image


def _with_mouth(head: Image, opening: float) -> Image:
    image, half_height = head.copy(), round(13 * opening)
    centre, half_width = (0, 306 + half_height // 2), round(42 - 5 * opening)
    _pair(image, centre, (half_width, half_height + 10), LIP)
    _pair(image, centre, (half_width - 4, half_height + 1), DARK)
    if half_height > 4:
        _pair(image, (0, centre[1] - half_height + 3), (19, 3), WHITE)
    return image


def _pair(
    image: Image, centre: tuple[int, int], axes: tuple[int, int], colour: tuple[int, int, int]
) -> None:
    """An ellipse on either side of the middle, from which `centre` counts its x."""
    for x in {320 - centre[0], 320 + centre[0]}:
        cv2.ellipse(image, (x, centre[1]), axes, 0, 0, 360, colour, -1, cv2.LINE_AA)
