"""Mimi, frozen, for whole clips and for streams.

It gives the codes of transformers' `MimiModel` (tests/test_codec.py), but faster, and it also
decodes exactly piece by piece.
"""

import copy
import functools
import hashlib
import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from avste.codec import layers, weights
from avste.codec.quantizer import acoustic_codes, acoustic_latent, nearest
from avste.errors import InputError
from avste.io import hub
from avste.nn.conv import CausalConv
from avste.nn.packing import pack
from avste.rates import (
    CODEBOOKS,
    FRAMES_PER_TOKEN,
    LATENT_WIDTH,
    MIMI_SAMPLE_RATE,
    MIMI_SAMPLES_PER_TOKEN,
    VOCABULARY,
)
from avste.runtime.precision import exact_fp32
from avste.runtime.transfer import upload
from avste.streaming import State

REPOSITORY = "kyutai/mimi"
REVISION = "89091b3e466eb6a9d11e537bf26b144f194978f7"
DECODING_PARTS = ("upsample.", "decoder_transformer.", "decoder.")

# Of a whole batch. Pieces this long keep the wide early layers in a processor's cache. A GPU wants
# big ones, and at this size each of those layers' outputs takes 0.25 GB.
CPU_PIECE_TOKENS = 20
GPU_PIECE_TOKENS = 500


class Encoded(NamedTuple):
    """What Mimi makes of audio, with or without a leading batch axis."""

    codes: Tensor  # [8, tokens]
    latent: Tensor  # [tokens, 256]; its nearest semantic codeword is codes[0]
    conv_latent: Tensor  # [2 * tokens, 256]; the same projection, taken before the transformer


class Mimi(nn.Module):
    codebooks: Tensor  # [8, 2048, 256]
    project_in: Tensor  # [2, 256, 512]: semantic, then acoustic
    project_out: Tensor  # [2, 512, 256]

    def __init__(self) -> None:
        super().__init__()
        width = layers.WIDTH
        self.encoder = layers.conv_encoder()
        self.encoder_transformer = layers.Transformer()
        self.downsample = CausalConv(width, width, 4, FRAMES_PER_TOKEN, bias=False, left=0)
        self.upsample = layers.Upsample(width, width, FRAMES_PER_TOKEN, groups=width)
        self.decoder_transformer = layers.Transformer()
        self.decoder = layers.conv_decoder()
        self.register_buffer("codebooks", torch.empty(CODEBOOKS, VOCABULARY, LATENT_WIDTH))
        self.register_buffer("project_in", torch.empty(2, LATENT_WIDTH, width))
        self.register_buffer("project_out", torch.empty(2, width, LATENT_WIDTH))

    @property
    def device(self) -> torch.device:
        return self.codebooks.device

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest for keys of cached results: of the encoder's weights, and of a chirp's codes.

        Those change when an edit to the layers, which the model shares, changes what Mimi computes.
        """
        digest = hashlib.sha1(usedforsecurity=False)
        for name, tensor in self.state_dict().items():
            if not name.startswith(DECODING_PARTS):
                digest.update(tensor.cpu().numpy().ravel("K").data)
        time_s = torch.arange(MIMI_SAMPLE_RATE, dtype=torch.float64) / MIMI_SAMPLE_RATE
        chirp = 0.1 * torch.sin(2 * torch.pi * (100 + 1000 * time_s) * time_s).float()
        digest.update(self.encode(chirp[None].to(self.device)).codes[0, :2].cpu().numpy().tobytes())
        return digest.hexdigest()

    def freeze(self) -> "Mimi":
        """Prepare it for fast inference."""
        pack(self, "fp32")
        return self.requires_grad_(False).eval()

    def twin(self) -> "Mimi":
        """A copy that shares these weights. It has its own entries in a stream's `State`."""
        return copy.deepcopy(self, {id(x): x for x in (*self.parameters(), *self.buffers())})

    def encode(self, audio: Tensor, state: State | None = None) -> Encoded:
        """Encode `[batch, samples]` at 24 kHz. Zeros complete the last token.

        It is always in fp32, since any rounding changes some codes.
        """
        state = state or State(final=True)
        size = MIMI_SAMPLES_PER_TOKEN
        audio = state.windows(self, audio, size, size, right=size - 1)
        with exact_fp32(self.device):
            frames = self._in_pieces(self.encoder, audio[..., None], size, state)
            x = self.encoder_transformer(frames, state)
            if x.shape[1] and state.first((self, "frame")):
                x = torch.cat([x[:, :1], x[:, :1], x], dim=1)  # the downsampler pads by repetition
            x = self.downsample(x, state)
            semantic, acoustic = (F.linear(x.float(), weight) for weight in self.project_in)
            conv_latent = F.linear(frames.float(), self.project_in[0])
            first = nearest(semantic, self.codebooks, 0)[..., None]
            codes = torch.cat([first, acoustic_codes(acoustic, self.codebooks)], dim=-1)
        return Encoded(codes.mT.contiguous(), semantic, conv_latent)

    def encode_clips(
        self, clips: Sequence[Tensor], shape: tuple[int, int] | None = None
    ) -> list[Encoded]:
        """Encode clips `[samples]` of any lengths, each as if it were alone.

        On a GPU they make one batch, which is padded to `shape`: its rows and its samples.
        """
        # A processor gains nothing from a batch, and alone a clip always rounds the same way.
        on_cpu, results = self.device.type == "cpu", []
        for group in filter(None, [[clip] for clip in clips] if on_cpu else [list(clips)]):
            audio = pad_sequence(group, batch_first=True)
            if shape and not on_cpu:
                audio = F.pad(audio, (0, shape[1] - audio.shape[1], 0, shape[0] - len(audio)))
            encoded = self.encode(upload(audio, self.device))
            for clip, codes, latent, conv_latent in zip(group, *encoded, strict=False):
                tokens = -(-len(clip) // MIMI_SAMPLES_PER_TOKEN)
                frames = tokens * FRAMES_PER_TOKEN
                results.append(Encoded(codes[:, :tokens], latent[:tokens], conv_latent[:frames]))
        return results

    def decode(self, codes: Tensor, state: State | None = None) -> Tensor:
        """`[batch, codebooks, tokens]` to `[batch, samples]` at 24 kHz, from the first 8 books."""
        state = state or State(final=True)
        semantic = self.codebooks[0, codes[:, 0]]
        acoustic = acoustic_latent(codes[:, :CODEBOOKS].mT, self.codebooks)
        # A decoder that is being fine-tuned takes its trainer's precision.
        with nullcontext() if self.upsample.weight.requires_grad else exact_fp32(self.device):
            x = F.linear(semantic, self.project_out[0]) + F.linear(acoustic, self.project_out[1])
            x = self.decoder_transformer(self.upsample(x, state), state)
            return self._in_pieces(self.decoder, x, FRAMES_PER_TOKEN, state)[..., 0]

    def _in_pieces(self, stack: nn.Module, x: Tensor, steps_per_token: int, state: State) -> Tensor:
        if x.shape[1] <= steps_per_token:
            return stack(x, state)
        tokens = max(1, (CPU_PIECE_TOKENS if x.is_cpu else GPU_PIECE_TOKENS) // len(x))
        pieces = state.pieces(x.split(tokens * steps_per_token, dim=1))
        return torch.cat([stack(*piece) for piece in pieces], dim=1)


def load_mimi(device: str | torch.device = "cpu") -> Mimi:
    """`kyutai/mimi` from the hub, or from the folder that `AVSTE_MIMI` names. One per device."""
    return _load(torch.empty(0, device=device).device)  # `cuda` and `cuda:0` are one device


@functools.cache
def _load(device: torch.device) -> Mimi:
    return read_mimi().to(device).freeze()


def read_mimi() -> Mimi:
    """A copy of its own on the CPU, whose weights can still be changed."""
    if folder := os.environ.get("AVSTE_MIMI"):
        path = Path(folder, "model.safetensors")
    else:
        try:
            path = hub.download(REPOSITORY, "model.safetensors", REVISION)
        except InputError as error:
            raise InputError(f"{error}; or set AVSTE_MIMI to a folder with that file") from error
    with torch.device("meta"):
        mimi = Mimi()
    try:
        with safe_open(path, "pt") as file:
            mimi.load_state_dict(weights.convert(file.get_tensor), assign=True)
    except SafetensorError as error:
        raise InputError(f"{path} is not {REPOSITORY}'s weights, or is damaged") from error
    return mimi.requires_grad_(False)
