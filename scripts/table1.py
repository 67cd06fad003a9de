"""Table 1: semantic-token accuracy after each stage of training.

With `lrs3` it includes the out-of-domain rows, if Seamless Interaction has been prepared.
"""

from study import main

if __name__ == "__main__":
    main("table1", __doc__)
