"""Table 8: WER of the decoded audio, for each variant of Table 2."""

from pathlib import Path

from study import Study, main
from table2 import train_variants


def word_error_rates(study: Study, names: list[str]) -> list[Path]:
    """Under the authors' protocol, and then against the true text."""
    options = ["conditions.sources=[noise,talkers]"]
    if study.corpus != "lrs3":  # sized for a CPU
        options += ["clips=30", "conditions.snr_db=[10,0,-10]", "whisper=openai/whisper-base"]
    authors = study.evaluate("wer", names, *options, tag="authors")
    return authors + study.evaluate("wer", names, *options, "protocol=ours", tag="ours")


def describe(study: Study) -> None:
    study.report("table8", word_error_rates(study, train_variants(study)))


if __name__ == "__main__":
    main(describe)
