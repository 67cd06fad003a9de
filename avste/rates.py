"""Every rate in the product, declared once."""

SAMPLE_RATE = 16_000  # of the encoder's filterbanks, and of all mixing
MIMI_SAMPLE_RATE = 24_000
FRAME_MS = 40  # one video frame, and one step of the encoder
FRAMES_PER_TOKEN = 2

FPS = 1000 // FRAME_MS
TOKEN_MS = FRAME_MS * FRAMES_PER_TOKEN
TOKEN_S = TOKEN_MS / 1000
SAMPLES_PER_FRAME = SAMPLE_RATE // FPS
SAMPLES_PER_TOKEN = SAMPLES_PER_FRAME * FRAMES_PER_TOKEN
MIMI_SAMPLES_PER_TOKEN = MIMI_SAMPLE_RATE * TOKEN_MS // 1000

# How far the resampler's filter reaches from the lowest rate that we take; a test measures it.
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 8_000, 384_000
RESAMPLER_MS = 12
MAX_SECONDS = 24 * 3600  # of any recording

CODEBOOKS = 8  # the ones that Moshi reads: one semantic, then seven acoustic
VOCABULARY = 2048
LATENT_WIDTH = 256

MOUTH_PIXELS = 96  # side of a stored mouth crop
VIEW_PIXELS = 88  # side of the part of it that the model sees
LIP_CUES = 2  # for each frame, from 0 to 1: whether the face speaks, and how loud


def count_frames(samples: int) -> int:
    """Video frames that 16 kHz audio has started."""
    return -(-samples // SAMPLES_PER_FRAME)


def count_tokens(samples: int) -> int:
    """Tokens that 16 kHz audio has started."""
    return -(-samples // SAMPLES_PER_TOKEN)


def count_mimi_samples(samples: int) -> int:
    """Samples at 24 kHz that 16 kHz audio has started."""
    return -(-samples * MIMI_SAMPLE_RATE // SAMPLE_RATE)
