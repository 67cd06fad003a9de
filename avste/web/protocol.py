"""The messages between page and server.

Each is binary: two bytes for the length of a JSON header, that header, and a payload. Times count
samples of the page's audio clock, which runs at 24 kHz.
"""

import json
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from avste.errors import InputError
from avste.live.arrays import as_audio
from avste.media.audio import Audio
from avste.rates import MIMI_SAMPLES_PER_TOKEN

BLOCK_SAMPLES = MIMI_SAMPLES_PER_TOKEN
MAX_MESSAGE_BYTES = 2**19

Time = Annotated[int, Field(gt=-(2**53), lt=2**53)]


class BlockHeader(BaseModel):
    """The payload is 80 ms of int16 audio."""

    type: Literal["block"]
    time: Time


class FrameHeader(BaseModel):
    """The payload is a JPEG picture."""

    type: Literal["frame"]
    time: Time


class Talk(BaseModel):
    """Whether the dialogue model listens, and whether it does so through the enhancer."""

    type: Literal["talk"] = "talk"
    on: bool = False
    enhanced: bool = True


Header = BlockHeader | FrameHeader | Talk
_HEADERS: TypeAdapter[Header] = TypeAdapter(Annotated[Header, Field(discriminator="type")])


def pack(header: dict[str, Any], payload: bytes = b"") -> bytes:
    text = json.dumps(header).encode()
    return len(text).to_bytes(2, "little") + text + payload


def split(message: bytes) -> tuple[bytes, bytes]:
    """The header's JSON, and the payload."""
    end = 2 + int.from_bytes(message[:2], "little")
    return message[2:end], message[end:]


def unpack(message: bytes) -> tuple[Header, bytes]:
    """A message from the page."""
    header, payload = split(message)
    try:
        return _HEADERS.validate_json(header), payload
    except ValidationError:
        raise InputError("a message has no valid header") from None


def read_block(payload: bytes) -> Audio:
    if len(payload) != 2 * BLOCK_SAMPLES:
        raise InputError(f"a block must be {BLOCK_SAMPLES} samples of 16 bits")
    return as_audio(np.frombuffer(payload, np.int16))
