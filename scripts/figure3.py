"""Figure 3: accuracy against SNR, with audio, video or both."""

from study import main

if __name__ == "__main__":
    main("figure3", __doc__)
