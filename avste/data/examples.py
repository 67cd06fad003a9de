"""The enhancer's examples: a clip, mixed with its noise and augmented."""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from avste.data.augmentation import AUGMENTATIONS, Example
from avste.data.config import SECTIONS, VarietyConfig
from avste.data.lip_cue import lip_cue
from avste.data.manifest import Clip
from avste.data.mixing import Condition, Mixer, add_up, rms
from avste.data.scenes import Scene, Scenes, read_clip
from avste.media.audio import Audio
from avste.runtime.seeds import generator


def resolve_variety(config: VarietyConfig) -> VarietyConfig:
    """The same config, with each augmentation's options checked and their defaults filled in."""
    sections: Any = {name: AUGMENTATIONS.resolve_all(vars(config)[name]) for name in SECTIONS}
    return replace(config, **sections)


def for_validation(config: VarietyConfig) -> VarietyConfig:
    """The same config, without the augmentations that are for training alone."""
    sections: Any = {
        section: {k: v for k, v in vars(config)[section].items() if AUGMENTATIONS[k].in_validation}
        for section in SECTIONS
    }
    return replace(config, **sections)


def variety_parts(config: VarietyConfig) -> list[type]:
    return [AUGMENTATIONS[name] for section in SECTIONS for name in vars(config)[section]]


class MixedExample(NamedTuple):
    """Audio is `[samples]` at 16 kHz."""

    example: Example
    mixture: Audio  # what Mimi encodes
    target: Audio  # the speech, at the level that it has in `mixture`
    encoder_audio: Audio  # `mixture`, unless `variety.fresh_share` has drawn other noise


class Examples:
    """An example is a function of the noise's seed, the clip's id and the epoch."""

    def __init__(
        self,
        clips: Sequence[Clip],
        mixer: Mixer,
        variety: VarietyConfig,
        fixed_mixtures: int | None = 1,  # None: each epoch has its own
        with_video: bool = True,
        other_voices: Container[str] = (),  # ids of clips whose voices are not the corpus's
        scenes: Scenes | None = None,  # what makes each of `clips`, if they stand for scenes
        fresh_mixtures: bool = False,  # whether fresh noise reaches Mimi too, or only the encoder
    ) -> None:
        self.mixer, self.variety, self.fixed_mixtures = mixer, variety, fixed_mixtures
        self.with_video, self.other_voices = with_video, other_voices
        self.scenes, self.fresh_mixtures = scenes, fresh_mixtures
        clips = scenes.clips if scenes else clips
        self.augmentations = {
            section: {
                name: AUGMENTATIONS[name](options, clips, mixer.reader)
                for name, options in vars(resolve_variety(variety))[section].items()
            }
            for section in SECTIONS
        }

    @property
    def targets_recur(self) -> bool:
        """Whether epochs repeat their clean audio, so that Mimi's work on it is worth storing."""
        endless = any(part.new_targets for part in self.augmentations["audio"].values())
        return bool(self.fixed_mixtures) or not (self.scenes or endless)

    def make(self, clip: Clip, epoch: int = 0, condition: Condition | None = None) -> MixedExample:
        """Mix under `condition`, or under one drawn for this epoch."""
        if clip.condition is not None:  # a mixture on disk stays as it is
            audio, target, *_ = self.mixer.mix(clip)
            scene = self._scene(clip, epoch)._replace(speech=target, utterance_rms=rms(target))
            example = self._example(scene, audio - target)
            self._augment_picture(example, epoch)
            return MixedExample(example, audio, target, audio)

        target_epoch = epoch % self.fixed_mixtures if self.fixed_mixtures else epoch
        # Fixed mixtures are soon learned by heart, and only Mimi is too slow for new noise.
        draw = generator("fresh", self.mixer.seed, clip.id, epoch).random()
        fresh_epoch = epoch if draw < self.variety.fresh_share else target_epoch
        noise_epoch = fresh_epoch if self.fresh_mixtures else target_epoch
        scene = self._scene(clip, target_epoch)
        condition = condition or self.mixer.draw_condition(clip, noise_epoch)
        example = self._with_noise(scene, condition, target_epoch, noise_epoch)
        self._augment_picture(example, epoch)
        audio, gain = add_up(example.speech, example.noise)
        encoder_audio = audio
        if fresh_epoch != noise_epoch and example.noise is not None:
            fresh = self._with_noise(scene, condition, target_epoch, fresh_epoch)
            encoder_audio, fresh_gain = add_up(fresh.speech, fresh.noise)
            encoder_audio = encoder_audio * np.float32(gain / fresh_gain)
        return MixedExample(example, audio, example.speech * np.float32(gain), encoder_audio)

    def _scene(self, clip: Clip, epoch: int) -> Scene:
        if self.scenes:
            return self.scenes.make(clip, epoch, self.with_video)
        return read_clip(clip, self.mixer.reader, self.with_video)

    def _with_noise(
        self, scene: Scene, condition: Condition, target_epoch: int, noise_epoch: int
    ) -> Example:
        noise, _ = self.mixer.noise(
            scene.clip, len(scene.speech), scene.utterance_rms, condition, noise_epoch
        )
        example = self._example(scene, noise)
        self._augment("audio", example, target_epoch)
        self._augment("noise", example, noise_epoch)
        return example

    def _example(self, scene: Scene, noise: Audio | None) -> Example:
        cue = lip_cue(scene.speech, scene.utterance_rms)
        return Example(
            **scene._asdict(),
            noise=noise,
            cue=cue,
            simulated_cue=np.full_like(cue, np.nan),
            other_voice=scene.clip.id in self.other_voices,
        )

    def _augment_picture(self, example: Example, epoch: int) -> None:
        """What does not change Mimi's input is drawn anew in every epoch."""
        for section in ("video", "features") if self.with_video else ("features",):
            self._augment(section, example, epoch)

    def _augment(self, section: str, example: Example, epoch: int) -> None:
        for name, augmentation in self.augmentations[section].items():
            # Each has its own generator, so turning one off leaves the others' draws as they were.
            random = generator("augmentation", name, self.mixer.seed, example.clip.id, epoch)
            if random.random() < augmentation.options.share:
                augmentation.apply(example, random)
