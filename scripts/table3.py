"""Tables 3, 4, 5 and 9: dialogue with frozen Moshi.

It runs under the authors' protocol and then under ours. Pass `--eval judge.enabled=true` for the
relevance scores, and `--eval enhanced=DIR` or `--eval personaplex.python=PATH` for those systems.
"""

from study import main

if __name__ == "__main__":
    main("table3", __doc__)
