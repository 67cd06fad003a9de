"""Following one face through a video. The tracker sees only past frames, so it can run live."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from avste.media.faces import Box, Landmarks, detect, find_landmarks, load_predictor
from avste.media.video import Image

REDETECT_FRAMES = 12
SEARCH_SIDES = (480, 1280)  # longer side of the frame in a quick and in a thorough search
NEARBY_FACE_PIXELS = 100  # a known face is scaled to this; the detector needs 80
THUMBNAIL_PIXELS = 24
MIN_LIKENESS = 0.8  # correlation with the last detected face, below which we detect again
MAX_LIKENESS_AT_CUT = 0.6  # of one place in two frames in a row
FLAT_DEVIATION, MAX_FLAT_CHANGE = 2, 10  # in grey levels, for places that show nothing
SPEAKER_MARGIN = 0.05  # by which a face must be more like the speaker than like any bystander
WAIT_FRAMES = 50  # without a cut, a face is waited for this long before a new one is taken
SURE_SCORE = 0.7  # of a detection; faces that are upside down score far less
TURN_MARGIN = 0.3  # by which a turned picture's detection score must beat the current one's


@dataclass
class Bystander:
    box: Box | None  # None where a cut has made the place unknown
    portrait: Image


class FaceTracker:
    """Starts with the largest face and stays with it.

    The detector is most of the cost, so between its runs the box moves with the landmarks. A
    thumbnail of the face is compared in every frame, so that a lost face is noticed at once.

    A face elsewhere is taken if it came with a cut, or after a wait. A bystander, which is a face
    that was seen beside the speaker's, is not taken.
    """

    def __init__(self, landmark_model: Path | None = None, track: bool = True) -> None:
        self.predictor = load_predictor(landmark_model)
        self.track = track  # False searches every frame at full size, for the benchmark
        self.quarter_turns = 0  # anticlockwise; they make the face upright
        self.box: Box | None = None  # this and all other places are in the upright picture
        self.offset = np.zeros(2)  # from the landmarks' centre to the box's
        self.thumbnail = np.zeros(0, np.uint8)
        self.since_detection = 0
        self.lost_frames = 0
        self.previous = np.zeros((0, 0), np.uint8)
        self.cut: tuple[Image, Image] | None = None  # the frames around it, while the face is lost
        self.bystanders: list[Bystander] = []
        self.portrait = self.thumbnail  # the speaker's, from when the face was last lost

    def find(self, image: Image) -> Landmarks | None:
        """The speaker's landmarks in this frame, or None."""
        waiting = self.box is not None and (self.lost_frames <= WAIT_FRAMES or self.bystanders)
        if self.track and not waiting and self.lost_frames % REDETECT_FRAMES == 0:
            self._choose_turns(image)
        upright = _turn(image, self.quarter_turns)
        if self.box is not None and upright.shape != self.previous.shape:
            self._rescale(upright)
        landmarks = self._follow(upright)
        if landmarks is None:
            landmarks = self._redetect(upright)
        self.previous = upright
        if landmarks is None:
            return None
        for height, _ in [upright.shape, upright.shape[::-1], upright.shape][: self.quarter_turns]:
            landmarks = height - 1 + 1j * landmarks  # a quarter turn back
        return landmarks

    def _choose_turns(self, image: Image) -> None:
        """Some cameras store a picture sideways, and set no rotation tag."""
        # Small faces take a slow search, which only the first frame gets.
        for side in SEARCH_SIDES[: 1 if self.lost_frames else 2]:
            scale = _scale_to(side, image)
            current = _best_score(image, self.quarter_turns, scale)
            if current >= SURE_SCORE:
                return
            scores = [
                current if n == self.quarter_turns else _best_score(image, n, scale)
                for n in range(4)
            ]
            if max(scores) > max(0, current) + TURN_MARGIN:
                self.quarter_turns, self.box = int(np.argmax(scores)), None
            if scores[self.quarter_turns] >= 0:
                return

    def _rescale(self, image: Image) -> None:
        """A call changes its resolution with the bandwidth, and the faces stay where they are."""
        width, height = np.divide(image.shape, self.previous.shape)[::-1]
        for box in [self.box, *(face.box for face in self.bystanders)]:
            if box is not None:
                box *= (width, height, min(width, height))
        self.previous = np.asarray(cv2.resize(self.previous, image.shape[::-1]), np.uint8)
        self.since_detection, self.cut = REDETECT_FRAMES, None

    def _follow(self, image: Image) -> Landmarks | None:
        self.since_detection += 1
        following = self.track and not self.lost_frames and self.since_detection < REDETECT_FRAMES
        if not following or self.box is None:
            return None
        landmarks = find_landmarks(self.predictor, image, self.box)
        box = np.append(_centre(landmarks) + self.offset, self.box[2])
        if _likeness(_thumbnail(image, box), self.thumbnail) < MIN_LIKENESS:
            return None
        self.box = box
        return landmarks

    def _redetect(self, image: Image) -> Landmarks | None:
        box, cut_now, taken_over = self._detect_nearby(image), False, False
        if self.track and self.box is not None:
            cut_now = _changed(self.previous, image, self.box)
            if box is None or cut_now or self.lost_frames:
                self._note_loss(self.box, image, cut_now)
                taken_over = box is not None and self._has_taken_over(box, image)
        if box is None or taken_over:
            # Small faces take a slow search, which a long stretch without any gets now and then.
            thorough = cut_now or self.lost_frames % REDETECT_FRAMES == 0
            box = self._detect_anywhere(image, thorough, except_for=box)
        if box is None:
            self.lost_frames += 1
            return None
        landmarks = find_landmarks(self.predictor, image, box)
        self.box, self.offset = box, box[:2] - _centre(landmarks)
        self.thumbnail, self.since_detection = _thumbnail(image, box), 0
        self.lost_frames, self.cut = 0, None
        return landmarks

    def _detect_nearby(self, image: Image) -> Box | None:
        known = self.box
        if known is None or not self.track:
            return None
        left, top = (max(0, round(centre - known[2])) for centre in known[:2])
        window = image[top : round(known[1] + known[2]), left : round(known[0] + known[2])]
        boxes = detect(window, NEARBY_FACE_PIXELS / known[2])[0] if window.size else []
        return _nearest([box + np.array([left, top, 0]) for box in boxes], known)

    def _note_loss(self, speaker: Box, image: Image, cut_now: bool) -> None:
        """Keep what tells the speaker from others, in a frame that does not follow on the last."""
        if not self.lost_frames:
            self._note_bystanders(speaker)
        if cut_now:
            self.cut = (self.previous, image)
        for face in self.bystanders:
            if self.cut and face.box is not None and _changed(self.previous, image, face.box):
                face.box = None

    def _detect_anywhere(self, image: Image, thorough: bool, except_for: Box | None) -> Box | None:
        sides = SEARCH_SIDES[: 2 if thorough else 1]
        for scale in [_scale_to(side, image) for side in sides] if self.track else [1]:
            boxes = detect(image, scale)[0]
            refused = None if except_for is None else _nearest(boxes, except_for)
            if (box := self._choose([b for b in boxes if b is not refused], image)) is not None:
                return box
        return None

    def _note_bystanders(self, speaker: Box) -> None:
        """Look for other faces in the last frame that showed the speaker."""
        boxes = detect(self.previous, _scale_to(SEARCH_SIDES[-1], self.previous))[0]
        own = _nearest(boxes, speaker)
        self.bystanders = [
            Bystander(b, self._portrait(self.previous, b)) for b in boxes if b is not own
        ]
        self.portrait = self._portrait(self.previous, speaker)

    def _choose(self, boxes: list[Box], image: Image) -> Box | None:
        near = None if self.box is None else _nearest(boxes, self.box)
        if near is not None and not self._has_taken_over(near, image):
            return near
        new = [box for box in boxes if not self._is_bystander(box, image)]
        if self.box is None or self.lost_frames > WAIT_FRAMES:
            return max(new, key=lambda box: box[2], default=None)
        return new[0] if len(new) == 1 and self.cut and _changed(*self.cut, new[0]) else None

    def _has_taken_over(self, box: Box, image: Image) -> bool:
        """Whether this face, in the speaker's place, is clearly a bystander who left their own."""
        if not (moved := [face.portrait for face in self.bystanders if face.box is None]):
            return False
        portrait = self._portrait(image, box)
        likeness = max(_likeness(portrait, other) for other in moved)
        return likeness > _likeness(portrait, self.portrait) + SPEAKER_MARGIN

    def _is_bystander(self, box: Box, image: Image) -> bool:
        """Whether it is where a bystander was, or looks as much like one as like the speaker."""
        for face in self.bystanders:
            portrait = self._portrait(image, box)
            if face.box is not None and _nearest([box], face.box) is not None:
                face.box, face.portrait = box, portrait
                return True
            margin = _likeness(portrait, self.portrait) - _likeness(portrait, face.portrait)
            if margin < SPEAKER_MARGIN:
                return True
        return False

    def _portrait(self, image: Image, box: Box) -> Image:
        """A thumbnail that the landmarks place, since the detector's boxes are too coarse."""
        landmarks = find_landmarks(self.predictor, image, box)
        side = 2 * abs(landmarks[45] - landmarks[36])  # between the outer corners of the eyes
        return _thumbnail(image, np.append(_centre(landmarks), max(side, 1)))


def _turn(image: Image, quarter_turns: int) -> Image:
    return np.ascontiguousarray(np.rot90(image, quarter_turns))  # dlib misreads other layouts


def _best_score(image: Image, quarter_turns: int, scale: float) -> float:
    return max(detect(_turn(image, quarter_turns), scale)[1], default=-1.0)


def _scale_to(side: int, image: Image) -> float:
    return min(2, side / max(image.shape))


def _nearest(boxes: list[Box], known: Box) -> Box | None:
    """The box nearest to `known`, unless it is a face's width or more away."""
    distances = [float(np.linalg.norm(box[:2] - known[:2])) for box in boxes]
    return boxes[int(np.argmin(distances))] if boxes and min(distances) < known[2] else None


def _centre(landmarks: Landmarks) -> NDArray[np.float64]:
    middle = landmarks[27:48].mean()  # nose and eyes, which speech does not move
    return np.array([middle.real, middle.imag])


def _thumbnail(image: Image, box: Box) -> Image:
    side = 4 * THUMBNAIL_PIXELS
    scale = side / box[2]
    matrix = np.column_stack([scale * np.eye(2), side / 2 - scale * box[:2]])
    face = cv2.warpAffine(image, matrix, (side, side))
    small = cv2.resize(face, (THUMBNAIL_PIXELS, THUMBNAIL_PIXELS), interpolation=cv2.INTER_AREA)
    return np.asarray(small, np.uint8)


def _likeness(thumbnail: Image, other: Image) -> float:
    """Their correlation, which neither brightness nor contrast changes."""
    return float(cv2.matchTemplate(thumbnail, other, cv2.TM_CCOEFF_NORMED)[0, 0])


def _changed(before: Image, after: Image, box: Box) -> bool:
    """Whether this place shows something else from one frame to the next."""
    old, new = _thumbnail(before, box), _thumbnail(after, box)
    if min(old.std(), new.std()) < FLAT_DEVIATION:  # a flat picture has no correlation
        return bool(cv2.absdiff(old, new).mean() > MAX_FLAT_CHANGE)
    return _likeness(old, new) < MAX_LIKENESS_AT_CUT
