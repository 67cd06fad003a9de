"""Options of `avste eval dialogue`."""

from dataclasses import dataclass, field

from avste.data.config import ConditionsConfig, DataConfig, NoiseConfig
from avste.dialogue.personaplex import PersonaPlex
from avste.errors import InputError
from avste.evaluation.dialogue.judge import JudgeConfig
from avste.options.checks import at_least, one_of

STAGES = ("mix", "generate", "transcribe", "score")


@dataclass(kw_only=True)
class DialogueConfig:
    output: str
    data: DataConfig
    noise: NoiseConfig
    conditions: ConditionsConfig
    split: str = "test"
    clips: int = 125
    ids: str | None = None  # a file of clip ids, or `draw`; see `choose_clips`
    lead_in_tokens: int = 37  # of silence, in which Moshi greets
    tail_tokens: int = 62
    protocol: str = "ours"
    seed: int = 0

    # The systems. Plain Moshi always runs, and each of the others where it is given.
    moshi: str
    checkpoint: str | None = None
    lookahead_ms: float | None = None
    restore_acoustic: bool = True
    enhanced: str | None = None  # a waveform enhancer's output for `<output>/mixtures`
    personaplex: PersonaPlex = field(default_factory=PersonaPlex)

    recogniser: str
    rules: str = "paper"
    judge: JudgeConfig = field(default_factory=JudgeConfig)
    until: str = "score"  # the last of `STAGES` to run
    examples: int = 3
    batch_size: int = 8
    device: str = "auto"
    accept_other_code: bool = False  # keep finished results although the code has changed since

    def __post_init__(self) -> None:
        one_of("protocol", self.protocol, ["ours", "authors"])
        one_of("rules", self.rules, ["paper", "fdb"])
        one_of("until", self.until, STAGES)
        at_least(1, "", clips=self.clips, batch_size=self.batch_size, tail_tokens=self.tail_tokens)
        at_least(0, "", lead_in_tokens=self.lead_in_tokens, examples=self.examples)
        if max(self.lead_in_tokens, self.tail_tokens) > 1500:
            raise InputError("lead_in_tokens and tail_tokens are of 80 ms, and at most 1500")

    @property
    def stages(self) -> tuple[str, ...]:
        return STAGES[: STAGES.index(self.until) + 1]

    @property
    def systems(self) -> list[str]:
        given = {
            "avste": self.checkpoint,
            "enhanced": self.enhanced,
            "personaplex": self.personaplex.python,
        }
        return ["moshi", *(name for name, value in given.items() if value)]


# None of these changes a reply that is already there, so they do not name the default folder.
OPERATIONAL = (
    *("output", "device", "batch_size", "until", "examples", "rules", "enhanced"),
    *(f"judge.{name}" for name in vars(JudgeConfig())),
    "personaplex.python",
    "accept_other_code",
)
