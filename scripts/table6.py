"""Table 6: WER for each direction of cross-attention."""

from study import Study, main
from table8 import word_error_rates


def describe(study: Study) -> None:
    study.report("table6", word_error_rates(study, study.train("fusion=soft,reversed")))


if __name__ == "__main__":
    main(describe)
