"""Saving one clip in the many ways in which cameras, editors and pipes do."""

import io
from fractions import Fraction
from pathlib import Path

import av
import cv2
import matplotlib.cbook
import numpy as np

LOSSLESS = {"qp": "0", "preset": "ultrafast"}
PQ, HLG = 16, 18  # FFmpeg's numbers for these transfer functions


class Pipe(io.RawIOBase):
    """An output that cannot seek, so that no header can be filled in afterwards."""

    def __init__(self):
        self.data = bytearray()

    def writable(self):
        return True

    def write(self, data):
        self.data += data
        return len(data)


def portrait():
    """A grey face `[200, 256]` from matplotlib's sample data. Its mouth is near row 140."""
    path = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)[90:370, 86:444]
    return cv2.resize(image, (256, 200), interpolation=cv2.INTER_AREA)


def sweep(seconds, rate=16000):
    """A rising tone in 16-bit steps, so that no stretch of it is like another."""
    time = np.arange(round(seconds * rate)) / rate
    return np.round(12000 * np.sin(2 * np.pi * (200 + 40 * time) * time)).astype(np.float32) / 32768


def save(
    path,
    format,
    audio=None,
    frames=(),
    *,
    audio_codec="pcm_s16le",
    rate=16000,
    audio_options=None,
    packet_samples=320,
    lost_s=(0, 0),
    decoy=False,
    video_codec="libx264",
    video_options=LOSSLESS,
    aspect=None,
    rotation=0,
    mirror=False,
    start_s=0,
    decoding_stamps=False,
    piped=False,
):
    """`audio` is `[samples]` or `[samples, 2]`; `frames` are grey pictures or PyAV's, at 25 fps.

    `decoy` puts a silent track before the default one. Audio packets within `lost_s` are left out.
    """
    target, packets = Pipe() if piped else str(path), []
    with av.open(target, "w", format=format) as container:
        if len(frames):
            video = container.add_stream(video_codec, rate=25, options=dict(video_options))
            frames = [f if isinstance(f, av.VideoFrame) else _frame(f) for f in frames]
            video.width, video.height = frames[0].width, frames[0].height
            video.pix_fmt, video.bit_rate = frames[0].format.name, 4_000_000
            for tag in ("color_trc", "color_primaries", "colorspace", "color_range"):
                setattr(video.codec_context, tag, getattr(frames[0], tag))
            if aspect:
                video.codec_context.sample_aspect_ratio = aspect
            if rotation or mirror:
                video.set_display_rotation(rotation, hflip=mirror)
        tracks = [] if audio is None else [0 * audio] * decoy + [audio]
        layout = "mono" if np.ndim(audio) == 1 else "stereo"
        sounds = [
            container.add_stream(audio_codec, rate, audio_options, layout=layout) for _ in tracks
        ]
        if decoy:
            sounds[-1].disposition = av.stream.Disposition.default
        for sound, samples in zip(sounds, tracks, strict=True):
            for start in range(0, len(samples), packet_samples):
                piece = samples[start : start + packet_samples].reshape(1, -1)
                block = av.AudioFrame.from_ndarray(piece, format="flt", layout=layout)
                block.sample_rate, block.pts = rate, start + round(start_s * rate)
                packets += sound.encode(block)
            packets += sound.encode(None)
        packets = [p for p in packets if not lost_s[0] <= p.pts * p.time_base < lost_s[1]]
        pictures = []
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base = index + round(25 * start_s), Fraction(1, 25)
            pictures += video.encode(frame)
        pictures += video.encode(None) if len(frames) else []
        for index, packet in enumerate(pictures if decoding_stamps else []):
            packet.pts = packet.dts = index + round(25 * start_s)
        container.mux(sorted(packets + pictures, key=lambda packet: packet.dts * packet.time_base))
    if piped:
        Path(path).write_bytes(target.data)
    return Path(path)


def _frame(image):
    frame = av.VideoFrame.from_ndarray(np.dstack([image] * 3))
    return frame.reformat(format="yuv420p", dst_colorspace="itu601", dst_color_range="MPEG")


def hdr_frame(image, transfer):
    """The same scene in HDR, by ITU-R BT.2100, with its white at the usual 203 cd/m²."""
    nits = 203 * (image / 255) ** 2.4
    if transfer == PQ:
        power = (nits / 10_000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        scene = (nits / 1000) ** (1 / 1.2)
        bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
    rgb = np.dstack([np.round(signal * 65535).astype(np.uint16)] * 3)
    frame = av.VideoFrame.from_ndarray(rgb, format="rgb48le")
    frame = frame.reformat(format="yuv420p10le", dst_colorspace="bt2020", dst_color_range="MPEG")
    frame.color_trc, frame.color_primaries, frame.colorspace = transfer, 9, 9  # BT.2020
    return frame


def join(path, *parts):
    """As `cat` does."""
    Path(path).write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    return Path(path)
