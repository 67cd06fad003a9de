"""Tables 2 and 7: modalities and fusion variants."""

from study import main

if __name__ == "__main__":
    main("table2", __doc__)
