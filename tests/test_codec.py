import numpy as np
import pytest
import torch
from transformers import MimiModel

from avste.codec.cache import Cache, fill
from avste.codec.logits import token_logits
from avste.codec.mimi import REPOSITORY, REVISION
from avste.media.resample import resample
from avste.streaming import State


@pytest.fixture(scope="module")
def speech(clip):
    """12 s at 24 kHz, which is longer than Mimi's attention window."""
    audio = np.tile(clip["audio"], 5)[: 150 * 1280]
    audio += np.random.default_rng(0).normal(0, 0.003, len(audio)).astype(np.float32)
    return torch.from_numpy(resample(audio, 16000, 24000))[None]


@pytest.fixture(scope="module")
def encoded(mimi, speech):
    return mimi.encode(speech)


@torch.no_grad()
def test_codes_and_audio_equal_transformers(mimi, speech, encoded):
    reference = MimiModel.from_pretrained(REPOSITORY, revision=REVISION).eval()
    codes = reference.encode(speech[None], num_quantizers=8).audio_codes
    assert torch.equal(encoded.codes[:, 0], codes[:, 0])
    assert (encoded.codes == codes).float().mean() > 0.995  # a tie in one book moves the later ones
    expected = reference.decode(codes).audio_values[0]
    torch.testing.assert_close(mimi.decode(codes), expected, atol=1e-4, rtol=0)


def test_a_stream_equals_the_whole_clip_past_the_window(mimi, speech, encoded):
    state, pieces = (
        State(),
        speech.tensor_split([1, 1, 1919, 5000, 200_000, 250_001, 252_000], dim=1),
    )
    latent = torch.cat([mimi.encode(piece, state).latent for piece in pieces], dim=1)
    torch.testing.assert_close(latent, encoded.latent, atol=1e-3, rtol=0)


def test_decoding_in_pieces_has_no_seams(mimi, encoded):
    codes, state = encoded.codes[..., :20], State()
    pieces = [mimi.decode(piece, state) for piece in codes.tensor_split([1, 2, 2, 9], dim=2)]
    torch.testing.assert_close(torch.cat(pieces, dim=1), mimi.decode(codes), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("samples", "tokens"), [(1, 1), (1919, 1), (1920, 1), (1921, 2)])
def test_a_token_for_each_started_80_ms(mimi, speech, samples, tokens):
    assert mimi.encode(speech[:, :samples]).codes.shape == (1, 8, tokens)


def test_a_clip_is_the_same_alone_and_beside_a_longer_one(mimi, speech):
    short, long = speech[0, 9000:30_001], speech[0, :48_000]
    batch = mimi.encode(torch.nn.utils.rnn.pad_sequence([short, long], batch_first=True))
    alone = mimi.encode_clips([short, long])[0]
    assert torch.equal(alone.codes, batch.codes[0, :, :11])
    torch.testing.assert_close(alone.latent, batch.latent[0, :11], atol=1e-3, rtol=0)


def test_only_the_first_8_of_32_codebooks_are_decoded(mimi, encoded):
    codes = encoded.codes[..., :3]
    assert torch.equal(mimi.decode(codes.repeat(1, 4, 1)), mimi.decode(codes))


def test_distance_logits_pick_mimis_token_and_cosines_are_flat(mimi, encoded):
    distance, cosine = (
        token_logits(kind, encoded.latent, mimi.codebooks, State())
        for kind in ("distance", "cosine")
    )
    assert torch.equal(distance.argmax(-1), encoded.codes[:, 0])
    assert torch.distributions.Categorical(logits=cosine).entropy().min() / np.log(2048) > 0.99


def test_the_cache_is_keyed_by_the_samples_and_survives_a_cut_file(mimi, clip, tmp_path):
    cache, audio = Cache(tmp_path), clip["audio"][:4000]
    request = cache.look_up(audio, ("codes",))
    request.audio = resample(audio, 16000, 24000)
    (answer,) = fill(mimi, [request])
    exact = mimi.encode(torch.from_numpy(request.audio)[None]).codes[0]
    assert torch.equal(answer["codes"], exact)
    assert np.array_equal(cache.look_up(audio, ("codes",)).found["codes"], exact)
    assert not cache.look_up(audio / 2, ("codes",)).found
    assert not cache.look_up(audio, ("codes", "latent")).found
    (stored,) = tmp_path.rglob("*.npy")
    stored.write_bytes(stored.read_bytes()[:140])
    assert not cache.look_up(audio, ("codes",)).found


def test_the_cache_is_keyed_by_the_codecs_weights(mimi):
    other = type(mimi)()
    other.load_state_dict(mimi.state_dict() | {"codebooks": mimi.codebooks + 1e-3})
    assert Cache.of(other).folder != Cache.of(mimi).folder
