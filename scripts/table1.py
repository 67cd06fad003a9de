"""Table 1: semantic-token accuracy after each stage of training.

With `lrs3` it includes the out-of-domain rows, if Seamless Interaction has been prepared.
"""

from study import Study, main


def describe(study: Study) -> None:
    stage1 = study.train("fusion=gated")
    stage2 = study.train("fusion=gated", after=stage1[0])
    results = study.evaluate("tokens", stage1 + stage2)
    if study.has_seamless():
        results += study.evaluate("tokens", stage2, "clips=125", tag="seamless", corpus="seamless")
    study.report("table1", results)


if __name__ == "__main__":
    main(describe)
