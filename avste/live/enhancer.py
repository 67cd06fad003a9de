"""The public `Enhancer`: Mimi and the model, put together."""

from pathlib import Path

import torch
from torch import Tensor

from avste.codec.mimi import load_mimi
from avste.live.arrays import Array
from avste.live.camera import CameraStream
from avste.live.engine import Engine, Enhanced
from avste.live.runtimes import fastest_runtime
from avste.live.streams import ALONE, VIDEO_WAIT_MS, Stream, StreamBatch
from avste.model.network import Network
from avste.rates import MOUTH_PIXELS, SAMPLE_RATE, SAMPLES_PER_FRAME


class Enhancer:
    """Turns noisy audio and a mouth video into Mimi codes for Moshi. `avste.load` makes one."""

    def __init__(
        self, network: Network, restore_acoustic: bool = True, compiled: bool = False
    ) -> None:
        self.network, self.device = network.eval(), network.device
        self.mimi = load_mimi(self.device)
        self.engine = Engine(network, self.mimi, restore_acoustic)
        # Layers pack their weights at their first call, which a live stream must not wait for.
        mouth = torch.zeros(1, MOUTH_PIXELS, MOUTH_PIXELS, dtype=torch.uint8)
        self.enhance(torch.zeros(SAMPLES_PER_FRAME), SAMPLE_RATE, mouth)
        self.runtime = fastest_runtime(self.engine) if compiled else None

    @property
    def lookahead_ms(self) -> float:
        """How far past the end of its own 80 ms a token can depend on input."""
        return self.network.lookahead_ms

    def enhance(
        self,
        audio: Array,
        sample_rate: int,
        mouth: Array | None = None,
        present: Array | None = None,
    ) -> Tensor:
        """Codes `[8, tokens]`, a token for each started 80 ms of `audio`.

        `audio` is mono, in [-1, 1]. `mouth` is uint8 `[frames, 96, 96]` at 25 fps and starts with
        the audio; None means no video. `present` `[frames]` is False for missing frames.
        """
        return self.enhance_with_confidence(audio, sample_rate, mouth, present).codes

    def enhance_with_confidence(
        self,
        audio: Array,
        sample_rate: int,
        mouth: Array | None = None,
        present: Array | None = None,
    ) -> Enhanced:
        """`enhance`, with each token's confidence, the gate's value and the cleaned audio."""
        batch = StreamBatch(self.engine)
        batch.join(ALONE, sample_rate)
        return batch.leave(ALONE, audio, mouth, present)

    def stream(self, sample_rate: int, video_wait_ms: float = VIDEO_WAIT_MS) -> Stream:
        """A new stream. A frame that lags the audio by more than `video_wait_ms` is given up."""
        return Stream(self.batch(), sample_rate, video_wait_ms)

    def camera(
        self,
        sample_rate: int,
        video_wait_ms: float = VIDEO_WAIT_MS,
        landmark_model: Path | None = None,
    ) -> CameraStream:
        """A new stream that takes full frames with their times. It needs the `face` extra."""
        return CameraStream(self.stream(sample_rate, video_wait_ms), sample_rate, landmark_model)

    def batch(self, capacity: int = 1) -> StreamBatch:
        """An empty batch, which streams can join and leave.

        A compiled step has room for `capacity` streams, and makes more when another joins.
        """
        return StreamBatch(self.engine, self.runtime, capacity)

    @torch.no_grad()
    def decode(self, codes: Tensor) -> Tensor:
        """Codes `[8, tokens]` as audio `[samples]` at 24 kHz."""
        return self.mimi.decode(codes[None].to(self.device))[0]
