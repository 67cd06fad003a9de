"""Which face is followed, and when a mouth counts as present."""

from fractions import Fraction

import cv2
import numpy as np
import pytest
from helpers import ROOT, refusal
from saving import portrait, save, sweep

from avste.media.mouths import MouthCropper, find_mouths
from avste.media.tracker import FaceTracker
from avste.media.video import Mouths

FACE = portrait()
OTHER = cv2.resize(np.fliplr(FACE), None, fx=0.9, fy=0.95)


def scene(*faces, background=120):
    """A wide picture with each `(face, left)` in it."""
    image = np.full((200, 560), background, np.uint8)
    for face, left in faces:
        image[: face.shape[0], left : left + face.shape[1]] = face
    return image


def crop(images):
    cropper = MouthCropper(FaceTracker())
    return Mouths.collect(crop for image in images for crop in cropper.push(image))


def assert_same_mouth(crops, picture=FACE):
    reference = crop([picture]).frames[0]
    for image in crops:
        assert cv2.matchTemplate(reference, image[8:88, 8:88], cv2.TM_CCOEFF_NORMED).max() > 0.9


@pytest.mark.parametrize("blank_frames", [0, 5])
def test_after_a_cut_the_only_face_is_found_at_once(blank_frames):
    before, after = scene((FACE, 0)), scene((FACE, 300), background=60)
    mouths = crop([before] * 5 + [0 * before] * blank_frames + [after] * 5)
    assert mouths.present.tolist() == [True] * 5 + [False] * blank_frames + [True] * 5
    assert_same_mouth(mouths.frames[-5:])


@pytest.mark.parametrize("bystander_left", [320, 290])
def test_a_bystander_is_not_taken_however_long_the_speaker_is_away(bystander_left, monkeypatch):
    monkeypatch.setattr("avste.media.tracker.WAIT_FRAMES", 4)
    both, alone = scene((FACE, 0), (OTHER, 320)), scene((OTHER, bystander_left))
    mouths = crop([scene((FACE, 0)), both, both] + [alone] * 14 + [both])
    assert mouths.present.tolist() == [True] * 3 + [False] * 14 + [True]
    assert_same_mouth(mouths.frames[-1:])


@pytest.mark.parametrize("left", [100, 175])  # within a face's width of the speaker, and beyond
def test_a_cut_to_a_bystander_is_not_followed_but_one_to_the_speaker_is(left):
    start = [scene((FACE, 0)), scene((FACE, 0), (OTHER, 320))]
    for face, followed in ((OTHER, False), (FACE, True)):
        assert crop([*start, scene((face, left), background=60)]).present[-1] == followed


def test_someone_who_comes_while_the_speaker_is_hidden_is_not_taken():
    comes = [scene((OTHER, 320))] * 3
    assert not crop([scene((FACE, 0))] * 2 + [scene()] * 3 + comes).present[2:].any()


def test_a_change_of_resolution_loses_no_frame():
    small = scene((FACE, 300))
    mouths = crop([small] * 2 + [cv2.resize(small, None, fx=2, fy=2)] * 2 + [small])
    assert mouths.present.all()
    assert_same_mouth(mouths.frames)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_a_face_that_lies_sideways_without_a_tag_is_found(quarter_turns):
    mouths = crop([np.rot90(FACE, quarter_turns)] * 2)
    assert np.abs(mouths.frames.astype(int) - crop([FACE] * 2).frames).max() <= 1


def test_wide_pixels_and_a_mirror_tag_give_the_plain_files_crops():
    squeezed = cv2.resize(FACE, (144, 200), interpolation=cv2.INTER_AREA)
    for path in (
        save("wide.mkv", "matroska", None, [squeezed], aspect=Fraction(16, 9)),
        save("mirror.mov", "mov", None, [np.fliplr(FACE)], mirror=True),
    ):
        assert_same_mouth(Mouths.collect(find_mouths(path)).frames)


def test_a_mouth_outside_the_picture_is_missing():
    cut_off = FACE[:140]
    assert FaceTracker().find(cut_off) is not None
    assert not crop([cut_off] * 2).present.any()
    path = save("a.mkv", "matroska", sweep(0.2), [cut_off] * 5)
    checkpoint = ROOT / "checkpoints/grid.safetensors"
    said = refusal("enhance", path, "--checkpoint", checkpoint, "--output", "a.json")
    assert "mouth in the picture" in said


def test_a_dim_face_gives_the_same_crop_in_less_light():
    dim, plain = crop([FACE // 2] * 2), crop([FACE] * 2)
    assert dim.present.all()
    assert_same_mouth(dim.frames)
    assert dim.frames.mean() == pytest.approx(plain.frames.mean() / 2, abs=2)
