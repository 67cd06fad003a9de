"""Figure 4: accuracy at 0 dB against look-ahead, in each layer as in the paper, and in total."""

from study import Study, main


def describe(study: Study) -> None:
    names = study.train("model.lookahead_scope=layer", "model.lookahead_frames=0,2,4,8")
    names += study.train("model.lookahead_scope=total", "model.lookahead_frames=2,4,8")
    conditions = ["conditions.sources=[noise,talkers]", "conditions.snr_db=[0]"]
    study.report("figure4", study.evaluate("tokens", names, *conditions, tag="figure4"))


if __name__ == "__main__":
    main(describe)
