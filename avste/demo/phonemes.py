"""A tiny language: how each phoneme sounds and looks, and the sentences made of them."""

from typing import NamedTuple


class Phoneme(NamedTuple):
    frames: int  # of 40 ms
    voicing: float
    formants_hz: tuple[int, int, int]
    hiss: float
    hiss_hz: int
    opening: float  # of the lips, 0 to 1
    spread: float  # 0 is rounded
    teeth: float


def _vowel(formants_hz: tuple[int, int, int], opening: float, spread: float) -> Phoneme:
    return Phoneme(4, 1.0, formants_hz, 0.0, 3000, opening, spread, 0.3 * spread)


PHONEMES = {
    "_": Phoneme(1, 0.0, (500, 1500, 2500), 0.0, 3000, 0.08, 0.5, 0.0),
    "a": _vowel((730, 1090, 2440), 1.0, 0.6),
    "e": _vowel((530, 1840, 2480), 0.6, 0.8),
    "i": _vowel((270, 2290, 3010), 0.3, 1.0),
    "o": _vowel((500, 850, 2410), 0.7, 0.15),
    "u": _vowel((300, 870, 2240), 0.3, 0.0),
    "m": Phoneme(2, 0.35, (250, 1000, 2200), 0.0, 3000, 0.0, 0.45, 0.0),
    "n": Phoneme(2, 0.35, (250, 1600, 2600), 0.0, 3000, 0.25, 0.6, 0.6),
    "l": Phoneme(2, 0.6, (360, 1200, 2800), 0.0, 3000, 0.45, 0.55, 0.2),
    "r": Phoneme(2, 0.6, (350, 1100, 1500), 0.0, 3000, 0.3, 0.25, 0.4),
    "w": Phoneme(2, 0.6, (290, 610, 2150), 0.0, 3000, 0.12, 0.0, 0.0),
    "s": Phoneme(3, 0.0, (320, 1400, 2700), 0.3, 6000, 0.2, 0.9, 1.0),
    "sh": Phoneme(3, 0.0, (300, 1800, 2600), 0.4, 3000, 0.35, 0.3, 1.0),
    "f": Phoneme(2, 0.0, (340, 1100, 2100), 0.1, 4500, 0.1, 0.65, 1.0),
}

# A sentence takes one word from each slot: 625 in all.
SLOTS: list[dict[str, str]] = [
    {"we": "w i", "she": "sh i", "some": "s a m", "all": "o l", "men": "m e n"},
    {"see": "s i", "show": "sh o u", "sell": "s e l", "feel": "f i l", "know": "n o u"},
    {"more": "m o r", "new": "n u", "small": "s m o l", "fresh": "f r e sh", "warm": "w o r m"},
    {"fish": "f i sh", "rain": "r e i n", "snow": "s n o u", "rice": "r a i s", "wool": "w u l"},
]
