"""Tables 3, 4, 5 and 9: dialogue with frozen Moshi.

It runs under the authors' protocol and then under ours. Pass `--eval judge.enabled=true` for the
relevance scores, and `--eval enhanced=DIR` or `--eval personaplex.python=PATH` for those systems.
"""

from study import Study, main


def describe(study: Study) -> None:
    (stage1,) = study.train("fusion=gated")
    (stage2,) = study.train("fusion=gated", after=stage1)
    results = study.converse(stage1, "conditions.sources=[noise,talkers]")
    results += study.converse(stage2, "conditions.sources=[same_corpus]")
    if study.has_seamless():
        results += study.converse(stage2, corpus="seamless")
    study.report("table3", results)


if __name__ == "__main__":
    main(describe)
