import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from hypothesis import strategies as st

from avste.cli import main
from avste.cli.settings import settings
from avste.model.config import ModelConfig, Size
from avste.model.inputs import Inputs, MimiInput, MimiOutput
from avste.model.network import Network
from avste.options.registry import PartConfig
from avste.rates import count_frames, count_tokens
from avste.streaming import State
from avste.training.config import TrainConfig
from avste.training.losses import Targets

ROOT = Path(__file__).resolve().parents[1]
STORED = ROOT / "tests/stored/0.1.0"  # files that this release wrote
SHARED = ROOT.parent / "shared"
FRACTIONS = st.integers(0, 1000).map(lambda thousandths: thousandths / 1000)

TINY = Size(
    layers=2,
    width=32,
    heads=2,
    ffn_width=64,
    position_kernel=4,
    position_groups=2,
    video_channels=4,
    video_blocks=1,
    video_downscale=4,
)
TINY_SIZE = [f"size.{name}={value}" for name, value in vars(TINY).items()]
TINY_TRAINING = [
    "experiment=small",
    *TINY_SIZE,
    "data.fixed_mixtures=1",
    "trainer.mimi_share=1",
    "trainer.steps=4",
    "trainer.batch_frames=200",
    "trainer.warmup_steps=1",
    "trainer.valid_every_steps=2",
    "trainer.valid_mixtures=1",
    "trainer.audio_samples=0",
]

ALWAYS_MASK = "+model.mask.options.pass_probability=1"  # a barely trained gate would pass all

PAPER = ModelConfig(size=TINY, lookahead_frames=2, layerdrop=0.0)
RESTORING = replace(
    PAPER,
    head=PartConfig(name="restoring"),
    mimi_input=True,
    readout_delay_frames=0,
    fusion=PartConfig(name="none"),
    logits="distance",
    lookahead_frames=3,
    lookahead_scope="readout",
    any_lookahead=True,
    past_frames=6,
)
TINY_MASK = {"channels": 4, "summary_channels": 2, "width": 16}
MASKED = replace(
    RESTORING,
    mask=PartConfig(name="crn", options=TINY_MASK),
    head=PartConfig(name="correcting"),
    mimi_input=False,
)
VARIANTS = {
    "avste": MASKED,
    "avste_with_lips": replace(MASKED, video=PartConfig(name="lips")),
    "avste_in_first_layer": replace(MASKED, lookahead_scope="total"),
    "avste_with_attention": replace(MASKED, fusion=PartConfig(name="soft")),
    "restoring": RESTORING,
    "restoring_in_first_layer": replace(RESTORING, lookahead_scope="total"),
    "paper": PAPER,
    "paper_causal": replace(PAPER, lookahead_frames=0),
    "paper_total": replace(PAPER, lookahead_frames=3, lookahead_scope="total"),
    "paper_centred": replace(PAPER, centred=True),
    "paper_audio": replace(PAPER, modalities="audio"),
    "paper_video": replace(PAPER, modalities="video"),
    **{n: replace(PAPER, fusion=PartConfig(name=n)) for n in ("none", "hard", "soft", "reversed")},
}
CODEBOOKS = torch.randn(8, 2048, 256, generator=torch.Generator().manual_seed(0)) * 0.3


def network(config, seed=0):
    """Random weights everywhere, since a zero would hide a path from a test."""
    torch.manual_seed(seed)
    built = Network(config).eval()
    with torch.no_grad():
        for parameter in built.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        for name, buffer in built.named_buffers():
            if "running" in name:
                buffer += torch.rand_like(buffer)
        if built.mask:
            built.mask.clean.bias.fill_(-1000)  # no step passes as clean
    return built


def linear_mimi(audio, state):
    """A quick stand-in with Mimi's timing, for tests of the model alone."""
    audio = state.windows(linear_mimi, audio, 1920, 1920, right=1919).unflatten(1, (-1, 1920))
    latent = audio @ CODEBOOKS[1, :1920]
    codes = (latent @ CODEBOOKS[0].T).argmax(-1, keepdim=True).expand(-1, -1, 8)
    return MimiOutput.of(codes, latent, CODEBOOKS, "distance", state)


def inputs(samples, seed=0, kind="distance", masked=False):
    random = torch.Generator().manual_seed(seed)
    frames, tokens = count_frames(samples), count_tokens(samples)
    codes = torch.randint(2048, (1, tokens, 8), generator=random)
    latent = torch.randn(1, tokens, 256, generator=random)
    clip = Inputs(
        0.1 * torch.randn(1, samples, generator=random),
        torch.randint(256, (1, frames, 96, 96), dtype=torch.uint8, generator=random),
        torch.rand(1, frames, generator=random) < 0.8,
        MimiOutput.of(codes, latent, CODEBOOKS, kind, State()),
    )
    if masked:
        audio = 0.1 * torch.randn(1, -(-samples * 3 // 2), generator=random)
        clip.mimi = MimiInput(audio, linear_mimi)
    return clip


def targets(clip, other_voice=False):
    """Clean codes of which every other token differs from Mimi's, with the last one as padding."""
    random, codes = torch.Generator().manual_seed(1), clip.mimi.codes.clone()
    codes[:, ::2] = torch.randint(2048, codes[:, ::2].shape, generator=random)
    mask = torch.arange(codes.shape[1])[None] < codes.shape[1] - 1
    latent = torch.randn(1, codes.shape[1], 256, generator=random)
    return Targets(codes, mask, torch.tensor([other_voice]), CODEBOOKS, latent)


def blocks(page, language):
    """The code blocks of one language on a page of the docs."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def configure(*overrides):
    return settings(TrainConfig, "train", ["output=run", *overrides])


def avste(*arguments):
    main([str(argument) for argument in arguments])


def refusal(*arguments):
    """The one line with which a command fails."""
    with pytest.raises(SystemExit) as stopped:
        avste(*arguments)
    message = stopped.value.code
    assert isinstance(message, str)
    assert "\n" not in message
    return message


def write_recording(
    path, frames, audio, codecs, fps=25, pixels="yuv420p", rotation=0, options=None, rate=48000
):
    """As a camera or an editor would: with lossy codecs, and no timestamps of our own."""
    with av.open(str(path), "w", options=options) as container:
        if frames:
            quick = {"preset": "ultrafast", "crf": "12", "deadline": "realtime", "cpu-used": "8"}
            video = container.add_stream(codecs[0], rate=fps, options=quick)
            video.height, video.width = frames[0].shape[:2]
            video.pix_fmt, video.bit_rate = pixels, 4_000_000
            if rotation:
                video.set_display_rotation(rotation)
        sound = container.add_stream(codecs[1], rate=rate, layout="mono")
        block = av.AudioFrame.from_ndarray(audio[None], format="fltp", layout="mono")
        block.sample_rate, block.pts = rate, 0
        packets = sound.encode(block) + sound.encode(None)
        for image in frames:
            packets += video.encode(av.VideoFrame.from_ndarray(np.dstack([image] * 3)))
        packets += video.encode(None) if frames else []
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def write_video(path, frames, times_s=None, audio=None, rate=16000, audio_start_s=0, fps=25):
    """Losslessly. `frames` are grey or RGB; `audio` is `[channels, samples]`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        video = container.add_stream(
            "libx264", rate=fps, options={"crf": "0", "preset": "ultrafast"}
        )
        video.height, video.width = frames[0].shape[:2]
        video.codec_context.time_base = Fraction(1, 90000)
        if audio is not None:
            layout = ["mono", "stereo"][len(audio) - 1]
            sound = container.add_stream("flac", rate=rate, layout=layout)
            samples = np.round(audio.T * 32767).astype(np.int16).reshape(1, -1)
            block = av.AudioFrame.from_ndarray(samples, format="s16", layout=layout)
            block.sample_rate, block.pts = rate, round(audio_start_s * rate)
            container.mux(sound.encode(block) + sound.encode(None))
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.dstack([image] * 3) if image.ndim == 2 else image)
            frame.time_base = Fraction(1, 90000)
            frame.pts = round(90000 * (index / fps if times_s is None else times_s[index]))
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
    return path
