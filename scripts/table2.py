"""Tables 2 and 7: modalities and fusion variants."""

from study import Study, main


def train_variants(study: Study) -> list[str]:
    names = study.train("fusion=gated,soft,hard")
    return names + study.train("fusion=none", "model.modalities=both,audio,video")


def describe(study: Study) -> None:
    study.report("table2", study.evaluate("tokens", train_variants(study)))


if __name__ == "__main__":
    main(describe)
