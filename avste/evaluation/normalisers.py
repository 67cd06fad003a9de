"""Text as WER compares it, for languages other than English, which has Whisper's normaliser."""

import re
import unicodedata

# These put no spaces between words, so each character is scored as one.
WITHOUT_SPACES = ("zh", "yue", "ja", "th", "lo", "my", "km", "bo")
TAGS = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|<[^>]*>")


def normalise(text: str, language: str) -> str:
    """Without case, punctuation, symbols and bracketed tags.

    Combining marks stay, unlike in Whisper's basic normaliser: in Indic scripts they are vowels.
    """
    text = TAGS.sub(" ", unicodedata.normalize("NFKC", text).casefold())
    words = "".join(" " if unicodedata.category(c)[0] in "PS" else c for c in text).split()
    return " ".join("".join(words) if language in WITHOUT_SPACES else words)
