"""Figure 4: accuracy at 0 dB against look-ahead, in each layer as in the paper, and in total."""

from study import main

if __name__ == "__main__":
    main("figure4", __doc__)
