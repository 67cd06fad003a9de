"""Table 8: WER of the decoded audio, for each variant of Table 2."""

from study import main

if __name__ == "__main__":
    main("table8", __doc__)
