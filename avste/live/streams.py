"""Streams, many in a batch or one alone."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from avste.errors import InputError
from avste.live.arrays import Array, as_audio, as_mouths, as_sample_rate
from avste.live.engine import Engine, Enhanced
from avste.live.intake import Intake, add
from avste.live.rows import Rows
from avste.live.runtimes import Runtime
from avste.live.sync import VideoSync
from avste.live.video_queue import VideoQueue, VideoStatus
from avste.media.audio import Audio
from avste.media.video import Mouths
from avste.options.checks import at_least
from avste.streaming import State

VIDEO_WAIT_MS = 400
PIECE_STEPS = 100  # longer input runs in pieces, so that activations stay small
FIXED_STEPS = 3  # of one piece; more are faster in one pass of torch than one by one
NO_AUDIO = np.zeros(0, np.float32)
ALONE = object()  # the name of a stream that has a batch to itself


class Group(NamedTuple):
    """Streams that stepped together last time. Their state stays joined for as long as they do."""

    names: tuple[Hashable, ...]
    state: State


class StreamBatch:
    """Streams that share the model's passes. They join, pause and leave independently."""

    def __init__(self, engine: Engine, runtime: Runtime | None = None, capacity: int = 1) -> None:
        at_least(1, "", capacity=capacity)
        self._engine = engine
        # With a compiled step, a stream moves here from its group once its shapes have settled.
        self._rows = Rows(runtime, capacity) if runtime else None
        self._intakes: dict[Hashable, Intake] = {}
        self._groups: list[Group] = []

    def join(self, name: Hashable, sample_rate: int, video_wait_ms: float = VIDEO_WAIT_MS) -> None:
        """Start a stream. A frame that lags its audio by more than `video_wait_ms` is given up."""
        if name in self._intakes:
            raise InputError(f"a stream called {name!r} is already running")
        future = self._engine.network.future_frames
        self._intakes[name] = Intake(
            as_sample_rate(sample_rate), future, video_wait_ms, _label(name)
        )
        self._groups.append(Group((name,), State()))

    def video_status(self, name: Hashable) -> VideoStatus:
        """Whether this stream's video is in use, and how far it is out of step with its audio."""
        return self._intake(name).video.status

    def push(self, pieces: Mapping[Any, tuple[Any, ...]]) -> dict[Any, Enhanced]:
        """For some streams, `(audio, mouth)` or `(audio, mouth, present)`: what is now final."""
        for name, piece in pieces.items():
            if not isinstance(piece, tuple | list) or not 1 <= len(piece) <= 3:
                raise InputError(f"{_label(name)}a piece must be a tuple (audio, mouth)")
        checked = {name: self._check(name, *piece) for name, piece in pieces.items()}
        # Only now, so that a refusal changes nothing.
        add([self._intakes[name] for name in checked], list(checked.values()))
        done: dict[Hashable, list[Enhanced]] = {name: [] for name in pieces}
        while steps := {name: n for name in pieces if (n := self._intakes[name].steps)}:
            self._advance(set(steps), min(PIECE_STEPS, *steps.values()), done)
        return {
            name: Enhanced.join(parts, self._engine.mimi.device) for name, parts in done.items()
        }

    def leave(
        self,
        name: Hashable,
        audio: Array = NO_AUDIO,
        mouth: Array | None = None,
        present: Array | None = None,
    ) -> Enhanced:
        """End a stream, after an optional last piece, and return all that it still owes."""
        last = self._check(name, audio, mouth, present)
        intake = self._intakes[name]
        done: list[Enhanced] = []
        add([intake], [last], final=True)
        while intake.steps > PIECE_STEPS:
            self._advance({name}, PIECE_STEPS, {name: done})
        (group,) = self._detach({name})
        del self._intakes[name]
        if intake.samples:
            group.state.final = True
            done += self._engine.run([intake.take_rest()], group.state)
        return Enhanced.join(done, self._engine.mimi.device)

    def _check(
        self, name: Hashable, audio: Array, mouth: Array | None = None, present: Array | None = None
    ) -> tuple[Audio, Mouths | None]:
        intake = self._intake(name)
        try:
            samples, mouths = as_audio(audio), None if mouth is None else as_mouths(mouth, present)
            self._engine.check_length(intake.seconds + len(samples) / intake.sample_rate)
            if mouths is not None and len(mouths.frames):
                intake.video.check_room()
        except InputError as error:
            raise InputError(f"{_label(name)}{error}") from None
        return samples, mouths

    def _intake(self, name: Hashable) -> Intake:
        if name not in self._intakes:
            raise InputError(f"{_label(name)}this stream has ended, or has not been started")
        return self._intakes[name]

    def _advance(
        self, names: set[Hashable], steps: int, done: dict[Hashable, list[Enhanced]]
    ) -> None:
        """Step these streams, in as few passes as the shapes of their states allow."""
        if self._rows and steps <= FIXED_STEPS:
            fixed = self._settled(self._rows, names)
            for _ in range(steps if fixed else 0):
                results = self._rows.run({name: self._intakes[name].take(1) for name in fixed})
                for name, enhanced in results.items():
                    done[name].append(enhanced)
            names = names - fixed
        groups, alike = self._detach(names), defaultdict(list)
        for group in groups:
            alike[group.state.layout if len(groups) > 1 else None].append(group)
        for parts in alike.values():
            group = parts[0]
            if len(parts) > 1:
                members = tuple(name for part in parts for name in part.names)
                group = Group(members, State.merge([part.state for part in parts]))
            pieces = [self._intakes[name].take(steps) for name in group.names]
            self._groups.append(group)
            for name, enhanced in zip(
                group.names, self._engine.run(pieces, group.state), strict=True
            ):
                done[name].append(enhanced)

    def _settled(self, rows: Rows, names: set[Hashable]) -> set[Hashable]:
        """Those of these streams that the fixed step can run, which are then in `rows`."""
        for group in self._detach(names - rows.rows.keys()):
            if group.state.layout == rows.step.layout:
                rows.add(*group)
            else:
                self._groups.append(group)
        return names & rows.rows.keys()

    def _detach(self, names: set[Hashable]) -> list[Group]:
        """Take out the groups of these streams, splitting those that also hold others."""
        if self._rows:
            for name in names & self._rows.rows.keys():
                self._groups.append(Group((name,), self._rows.remove(name)))
        sides: dict[bool, list[Group]] = {True: [], False: []}
        for group in self._groups:
            for wanted, side in sides.items():
                rows = [row for row, name in enumerate(group.names) if (name in names) == wanted]
                if len(rows) == len(group.names):
                    side.append(group)
                elif rows:
                    side.append(
                        Group(tuple(group.names[r] for r in rows), group.state.select(rows))
                    )
        self._groups = sides[False]
        return sides[True]


def _label(name: Hashable) -> str:
    return "" if name is ALONE else f"stream {name!r}: "


class Stream:
    """Takes audio and mouths in pieces of any size, and returns tokens once they are final."""

    def __init__(self, batch: StreamBatch, sample_rate: int, video_wait_ms: float) -> None:
        self._batch = batch
        self._batch.join(ALONE, sample_rate, video_wait_ms)
        self._video = self._batch._intake(ALONE).video

    @property
    def video_status(self) -> VideoStatus:
        """Whether video is in use, and how far it is out of step with the audio."""
        return self._video.status

    def stamped_video(self) -> VideoQueue:
        """For `CameraStream`, which puts frames into the queue by their time stamps."""
        self._video.sync = VideoSync(self._video.sync.wait_s, stamped=True)
        return self._video

    def push(
        self, audio: Array, mouth: Array | None = None, present: Array | None = None
    ) -> Tensor:
        """The codes `[8, tokens]` that are now final.

        A `mouth` of None says that this audio has no video; an empty array, that it is yet to come.
        """
        return self.push_with_confidence(audio, mouth, present).codes

    def flush(self) -> Tensor:
        """End the stream, and return the codes that were still waiting for their future."""
        return self.flush_with_confidence().codes

    def push_with_confidence(
        self, audio: Array, mouth: Array | None = None, present: Array | None = None
    ) -> Enhanced:
        return self._batch.push({ALONE: (audio, mouth, present)})[ALONE]

    def flush_with_confidence(self) -> Enhanced:
        return self._batch.leave(ALONE)
