"""Figure 3: accuracy against SNR, with audio, video or both."""

from study import Study, main


def describe(study: Study) -> None:
    names = study.train("fusion=gated") + study.train(
        "fusion=none", "model.modalities=both,audio,video"
    )
    sources = "conditions.sources=[noise,talkers]"
    study.report("figure3", study.evaluate("tokens", names, sources, tag="figure3"))


if __name__ == "__main__":
    main(describe)
