"""The built-in conversations: a visitor asks about a made-up town. A model wrote the text.

Each split has questions of its own. The openers and the sixteen answers are shared.
"""

from avste.data.config import SPLITS
from avste.duplex.data.conversations import Conversation
from avste.runtime.seeds import generator

# For each place: when it is open, and how to get there.
ANSWERS = {
    "museum": (
        "The museum opens every morning after breakfast, and it stays open late on the last day of the week.",
        "Walk straight down the main street, and you will see the museum behind the old stone church.",
    ),
    "library": (
        "You can visit the library from early morning until dinner time, but it is closed during the holidays.",
        "Take the first road on your left, cross the little square, and the library is the tall red building.",
    ),
    "station": (
        "Trains leave the station all day and all night, although the ticket office closes in the evening.",
        "Follow the river until you reach the bridge, and the station will be on the other side of the water.",
    ),
    "market": (
        "The market starts when the sun comes up, and most of the farmers have gone home by the afternoon.",
        "Go past the school and turn right at the corner, where you can already hear the noise of the market.",
    ),
    "garden": (
        "In summer the garden is open until it gets dark, and in winter they lock the gate much earlier.",
        "Climb the hill behind the town hall, and you will find the garden at the very top of the stairs.",
    ),
    "theater": (
        "There is a show at the theater almost every evening, and the doors open an hour before it begins.",
        "Any yellow bus will take you to the theater, so just ask the driver to tell you where to get off.",
    ),
    "hospital": (
        "The hospital never closes, but visitors are only welcome in the afternoon and the early evening.",
        "It is a long walk to the hospital, so I would take a taxi from the front door of your hotel.",
    ),
    "swimming pool": (
        "People swim there from morning until night, except on Monday, when they clean the whole pool.",
        "Keep going through the park until the path ends, and the swimming pool is right in front of you.",
    ),
}
# Many wordings, or a model would know each question's end by heart.
OTHER_NAMES = {
    "museum": ("art gallery", "history museum", "exhibition", "collection of paintings"),
    "library": ("reading room", "public library", "town archive", "place with all the books"),
    "station": ("railway", "train station", "night train", "platform"),
    "market": ("fruit stand", "market square", "farmers fair", "fish stall"),
    "garden": ("rose garden", "greenhouse", "orchard", "flower bed"),
    "theater": ("playhouse", "concert hall", "opera", "evening show"),
    "hospital": ("clinic", "doctor", "emergency room", "health center"),
    "swimming pool": ("pool", "water slide", "public bath", "sauna"),
}
QUESTIONS = (
    (
        "When does the {} open?",
        "What time does the {} close?",
        "Is the {} open today?",
        "Could you tell me when the {} is open?",
        "What are the opening hours of the {}?",
        "How late can I visit the {}?",
        "About the {}, when is it open?",
        "If I go to the {}, will it be open?",
    ),
    (
        "How do I get to the {}?",
        "Where is the {}?",
        "Which way is the {} from here?",
        "Could you tell me where the {} is?",
        "What is the best way to the {}?",
        "Can you show me the way to the {}?",
        "About the {}, how do I find it?",
        "If I want to see the {}, where should I go?",
    ),
)
OPENERS = (
    *("Excuse me,", "Sorry,", "Wait,", "Hold on,", "Well,", "Actually,", "By the way,", "Okay,"),
    *("Before I forget,", "While I have you,", "I was wondering,", "Just one thing,"),
    *("I have a question.", "I am new in town.", "Let me think.", "Maybe you can help me."),
)
OPENER_SHARE = 0.6
# Each wording is held out for some names, so a test question is new and its parts are not.
SPLIT_OF = ("test", "train", "train", "valid", "train", "test", "train", "train")


def scripted(counts: dict[str, int], exchanges: int, seed: int) -> dict[str, list[Conversation]]:
    """So many conversations for each split."""
    pairs: dict[str, Conversation] = {split: [] for split in SPLITS}
    names = [(name, place) for place in ANSWERS for name in (place, *OTHER_NAMES[place])]
    for row, (name, place) in enumerate(names):
        for wordings, answer in zip(QUESTIONS, ANSWERS[place], strict=True):
            for column, wording in enumerate(wordings):
                split = SPLIT_OF[(row + column) % len(SPLIT_OF)]
                pairs[split].append((wording.format(name), answer))

    def conversation(split: str, number: int) -> Conversation:
        random, turns = generator("script", seed, split, number), []
        for index in random.integers(len(pairs[split]), size=exchanges):
            question, answer = pairs[split][index]
            if random.random() < OPENER_SHARE:
                question = f"{random.choice(OPENERS)} {question}"
            turns.append((question, answer))
        return turns

    return {split: [conversation(split, n) for n in range(counts[split])] for split in counts}
