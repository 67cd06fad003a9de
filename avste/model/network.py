"""The whole model: encoder, mask, Mimi, fusion and head. One path for every variant."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import torch
from torch import Tensor, nn

import avste.model.correcting
import avste.model.crn
import avste.model.lips
import avste.model.resnet
import avste.model.restoring  # noqa: F401  (these register their parts)
from avste.codec.quantizer import MIMI_FEATURES
from avste.errors import InputError
from avste.model.config import ModelConfig
from avste.model.encoder import Encoder, without_padding
from avste.model.filterbank import OVERHANG_MS
from avste.model.fusion import FUSIONS
from avste.model.heads import HEADS
from avste.model.inputs import (
    EncoderOutputs,
    Inputs,
    MaskEstimate,
    MimiInput,
    MimiOutput,
    Outputs,
)
from avste.model.mask import MASKS
from avste.model.readout import Readout
from avste.model.spectrum import STEPS_PER_FRAME, STEPS_PER_TOKEN, apply_gains, stream_spectrum
from avste.model.video import VIDEO_FRONT_ENDS
from avste.nn.packing import pack
from avste.rates import (
    FRAME_MS,
    FRAMES_PER_TOKEN,
    MIMI_SAMPLE_RATE,
    MIMI_SAMPLES_PER_TOKEN,
    RESAMPLER_MS,
    SAMPLE_RATE,
)
from avste.runtime.precision import exact_fp32
from avste.streaming import State


def resolve_model(config: ModelConfig) -> ModelConfig:
    """The same config, with the options of its parts checked and their defaults filled in."""
    return replace(
        config,
        video=VIDEO_FRONT_ENDS.resolve(config.video),
        mask=config.mask and MASKS.resolve(config.mask),
        fusion=FUSIONS.resolve(config.fusion),
        head=HEADS.resolve(config.head),
    )


def model_parts(config: ModelConfig) -> list[type]:
    """The registered classes that a model is made of."""
    return [
        VIDEO_FRONT_ENDS[config.video.name],
        *([MASKS[config.mask.name]] if config.mask else []),
        FUSIONS[config.fusion.name],
        HEADS[config.head.name],
    ]


class Network(nn.Module):
    has_own_precision = False  # see `for_inference`

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config = resolve_model(config)
        self.lookahead_frames = config.lookahead_frames  # see `limit_lookahead`
        self.precision = "fp32"  # see `for_inference`
        self.encoder = Encoder(config)
        self.downsample = Readout(config)
        self.mask = MASKS[config.mask.name](config) if config.mask else None
        self.fusion = FUSIONS[config.fusion.name](config)
        self.head = HEADS[config.head.name](config)
        if self.mask is not None and self.mask.feature_width:
            self.mask_projection = nn.Linear(self.mask.feature_width, config.size.width, bias=False)
            nn.init.zeros_(self.mask_projection.weight)
        if config.mimi_input:
            self.mimi_projection = nn.Linear(MIMI_FEATURES, config.size.width, bias=False)
            nn.init.zeros_(self.mimi_projection.weight)  # so AV-HuBERT's weights start undisturbed

    @property
    def device(self) -> torch.device:
        return self.downsample.weight.device

    @property
    def future_frames(self) -> float:
        """How many frames past its own two a token waits for."""
        return self._future_frames(self.lookahead_frames)

    @property
    def lookahead_ms(self) -> float:
        """How far past the end of its own 80 ms a token can depend on microphone or camera."""
        return self._lookahead_ms(self.lookahead_frames)

    @property
    def changes_acoustic_codes(self) -> bool:
        return self.mask is not None or self.head.changes_acoustic_codes

    def limit_lookahead(self, limit_ms: float) -> None:
        """Use the longest look-ahead that the model was trained for within `limit_ms`."""
        most = self.config.lookahead_frames
        choices = [*range(most or 0), most] if self.config.any_lookahead else [most]
        fitting = [frames for frames in choices if self._lookahead_ms(frames) <= limit_ms]
        if not fitting:
            offered = ", ".join(f"{self._lookahead_ms(frames):g}" for frames in choices)
            raise InputError(
                f"this model cannot keep within {limit_ms:g} ms; it offers {offered} ms"
            )
        self.lookahead_frames = fitting[-1]

    def for_inference(self, precision: str = "fp32") -> "Network":
        """Switch to evaluation mode and packed weights. Only the encoder's get `precision`.

        In that mode a caller's autocast and TF32 settings no longer apply.
        """
        self.has_own_precision = True
        pack(self, "fp32")
        pack(self.encoder, "fp32" if precision == "fp32" else "bf16")
        pack(self.encoder.layers, precision)  # nine tenths of the weights, and all that int8 takes
        self.precision = precision
        return self.eval()

    def forward(
        self, inputs: Inputs, state: State | None = None, lookahead_frames: int | None = None
    ) -> EncoderOutputs:
        """Whole clips without a `state`; with one, the tokens that this piece has made final.

        The result is an `Outputs`, unless `inputs.mimi` is None. `lookahead_frames` is a shorter
        look-ahead for this call, with `model.any_lookahead`.
        """
        with self._precision():
            return self._forward(inputs, state or State(final=True), lookahead_frames)

    def _precision(self) -> AbstractContextManager[None]:
        exact = self.has_own_precision and not self.training
        return exact_fp32(self.device) if exact else nullcontext()

    def _forward(
        self, inputs: Inputs, state: State, lookahead_frames: int | None
    ) -> EncoderOutputs:
        mimi = inputs.mimi
        lookahead = self.lookahead_frames if lookahead_frames is None else lookahead_frames
        if self.mask is None and isinstance(mimi, MimiInput):
            mimi = mimi.encode(mimi.audio, state)
        extra = None
        if self.config.mimi_input and self.config.modalities != "video":
            assert isinstance(mimi, MimiOutput)
            extra = self._mimi_frames(mimi, inputs.keep_mimi, state)
        frames, video = self.encoder(inputs, state, lookahead, extra)
        tokens = self.downsample(without_padding(frames, inputs.frames), state, lookahead)

        estimate, masked = self._estimate_mask(inputs, frames, state, lookahead), None
        if estimate is not None and estimate.features is not None:
            features = self._by_token("features", estimate.features, inputs, state).mean(2)
            tokens = torch.add(*state.align((self, "mask"), tokens, self.mask_projection(features)))
        if mimi is None:
            first_guess = self.head.guess_without_mimi(tokens)
            return EncoderOutputs(
                features=tokens, first_guess=first_guess, mask=estimate, cue_logits=video.cue_logits
            )
        if estimate is not None:
            assert isinstance(mimi, MimiInput)
            masked = self._apply_mask(mimi.audio, estimate, inputs, state)
            mimi = mimi.encode(masked[0], state)
        assert isinstance(mimi, MimiOutput)

        fused = self.fusion(tokens, mimi.logits, inputs.tokens, state)
        features, codes, latent, logits = state.align(
            self, fused.features, mimi.codes, mimi.latent, mimi.logits
        )
        aligned = MimiOutput(codes, latent, logits, mimi.codebooks)
        outputs: Outputs = self.head(features, aligned, video.features, state)

        # All else waits for the head's tokens.
        count = outputs.logits.shape[1]
        outputs.mask, outputs.cue_logits = estimate, video.cue_logits
        if outputs.gate is None and fused.gate is not None:
            outputs.gate = state.take((self, "gate"), fused.gate, count)
        if masked is not None:
            audio, clean_input = masked
            outputs.clean_input = state.take((self, "clean"), clean_input, count)
            outputs.audio = state.take((self, "audio"), audio, count * MIMI_SAMPLES_PER_TOKEN)
            outputs.mimi_latent = state.take((self, "latent"), latent, count)
        return outputs

    def codes(
        self, outputs: Outputs, codebooks: Tensor, acoustic_from: Tensor | None = None
    ) -> Tensor:
        """`[batch, tokens, 8]`, with the acoustic codes of `acoustic_from` if that is given."""
        with self._precision():
            codes = self.head.codes(outputs, codebooks)
        if outputs.clean_input is not None:
            codes = torch.where(outputs.clean_input[..., None], outputs.mimi_codes, codes)
        if acoustic_from is None:
            return codes
        return torch.cat([codes[..., :1], acoustic_from[..., 1:]], dim=-1)

    def _estimate_mask(
        self, inputs: Inputs, frames: Tensor, state: State, lookahead_frames: int | None
    ) -> MaskEstimate | None:
        if self.mask is None:
            return None
        spectrum = stream_spectrum(inputs.audio, state, (self, "spectrum"))
        spectrum = state.take((self, "steps"), spectrum, STEPS_PER_FRAME * frames.shape[1])
        future = self._mask_future(lookahead_frames)
        return self.mask(spectrum, frames, inputs.frames, state, future)

    def _apply_mask(
        self, audio: Tensor, estimate: MaskEstimate, inputs: Inputs, state: State
    ) -> tuple[Tensor, Tensor]:
        """The masked audio `[batch, samples]` at 24 kHz, and `Outputs.clean_input`."""
        assert self.mask is not None
        active = self.mask.active(estimate, state)
        audio = apply_gains(audio, self.mask.gains(estimate, active), state, (self, "gains"))
        if inputs.samples is not None:
            lengths = -(-inputs.samples * MIMI_SAMPLE_RATE // SAMPLE_RATE)
            audio = without_padding(audio[..., None], lengths)[..., 0]
        return audio, ~self._by_token("active", active[..., None], inputs, state).any((2, 3))

    def _by_token(self, name: str, x: Tensor, inputs: Inputs, state: State) -> Tensor:
        """`[batch, steps, width]` as `[batch, tokens, 4, width]`, with zeros after a clip's end."""
        x = without_padding(x, None if inputs.frames is None else STEPS_PER_FRAME * inputs.frames)
        size = STEPS_PER_TOKEN
        return state.windows((self, name), x, size, size, right=size - 1).unflatten(1, (-1, size))

    def _mimi_frames(self, mimi: MimiOutput, keep: Tensor | None, state: State) -> Tensor:
        """Mimi's latents, `[batch, frames, width]`. Token k is known from frame 2k + 1 on."""
        x = self.mimi_projection(mimi.features())
        if keep is not None:
            x = x * keep[:, None, None]
        x = x.repeat_interleave(FRAMES_PER_TOKEN, dim=1)
        return state.windows(self.mimi_projection, x, size=1, left=1)

    def _future_frames(self, lookahead_frames: int | None) -> float:
        """Delays in series add up, and of parallel branches the longest counts."""
        encoder, fusion = self.encoder.future_frames(lookahead_frames), self.fusion
        encoded = encoder + self.downsample.future_frames(lookahead_frames)
        mimi = 0 if self.mask is None else encoder + self._mask_future(lookahead_frames)
        fused = max(
            encoded + FRAMES_PER_TOKEN * fusion.future_tokens,
            mimi + FRAMES_PER_TOKEN * max(fusion.future_tokens, fusion.future_mimi_tokens),
        )
        head_inputs = max(fused, self.encoder.video.future_frames)
        return head_inputs + FRAMES_PER_TOKEN * self.head.future_tokens

    def _mask_future(self, lookahead_frames: int | None) -> int:
        return max(0, self.downsample.future_frames(lookahead_frames))

    def _lookahead_ms(self, lookahead_frames: int | None) -> float:
        return FRAME_MS * self._future_frames(lookahead_frames) + OVERHANG_MS + RESAMPLER_MS
