"""Table 6: WER for each direction of cross-attention."""

from study import main

if __name__ == "__main__":
    main("table6", __doc__)
