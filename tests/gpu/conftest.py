"""These tests need no network: all models but Mimi are built here, with random weights."""

from dataclasses import replace

import pytest
import torch
import transformers
from benchmarks.dialogue import write_random_moshi
from helpers import MASKED, PAPER, network
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from avste.data.manifest import AGENT, USER, Turn, read_manifest, write_manifest
from avste.media.audio import read_audio, write_audio
from avste.model import checkpoint


@pytest.fixture(autouse=True)
def cold_cache(tmp_path, monkeypatch):
    """Else the second device would be handed the first one's codes."""
    monkeypatch.setenv("AVSTE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def short(corpus, own, tmp_path_factory):
    """The overrides for that corpus with its clips cut to 0.4 to 0.8 s, each a small dialogue."""
    folder, options = tmp_path_factory.mktemp("short"), list(own)
    reply = folder / "reply.wav"
    for split, count in (("train", 6), ("valid", 2), ("test", 2)):
        clips = read_manifest(corpus / f"data/own/{split}.jsonl")[:count]
        if not reply.exists():
            write_audio(reply, read_audio(clips[0].audio, 0.2, 0.3), 16000)
        turns = [
            Turn(role=USER, words=[(0.0, 0.15, "a")], end_s=0.15),
            Turn(role=AGENT, words=[(0.16, 0.4, "b")], end_s=0.4, audio=str(reply)),
        ]
        cut = [
            replace(clip, start_s=0, seconds=0.4 + 0.08 * (n % 6), turns=turns)
            for n, clip in enumerate(clips)
        ]
        write_manifest(folder / f"{split}.jsonl", cut)
        options.append(f"data.{split}={folder}/{split}.jsonl")
    return options


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    for name, config in (("avste", MASKED), ("paper", PAPER)):
        checkpoint.save(network(config), folder / f"{name}.safetensors")
    return {path.stem: path for path in folder.iterdir()}


@pytest.fixture(scope="session")
def moshi_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moshi")
    write_random_moshi(folder, width=32, layers=1)
    return folder


@pytest.fixture(scope="session")
def llm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    words = Tokenizer(models.WordLevel({"?": 0, "a": 1, "b": 2}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=3, num_hidden_layers=1, **shape)
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    vocabulary = {name: id for id, name in enumerate(["<|endoftext|>", *"abcdefg"])}
    tokenizer = transformers.WhisperTokenizer(vocab=vocabulary, merges=[])
    extractor = transformers.WhisperFeatureExtractor()
    transformers.WhisperProcessor(extractor, tokenizer).save_pretrained(folder)
    shape = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    config = transformers.WhisperConfig(
        vocab_size=len(tokenizer),
        d_model=16,
        begin_suppress_tokens=None,
        **{f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in shape.items()},
        **{f"{name}_token_id": 0 for name in ("pad", "bos", "eos")},
        decoder_start_token_id=1,
    )
    torch.manual_seed(0)
    transformers.WhisperForConditionalGeneration(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def parakeet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parakeet")
    vocabulary = {"<unk>": 0, "<pad>": 1, "▁a": 2, "b": 3, "<blank>": 4}
    pieces = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
    pieces.decoder = decoders.Metaspace()
    tokenizer = transformers.ParakeetTokenizer(tokenizer_object=pieces, pad_token="<pad>")
    extractor = transformers.ParakeetFeatureExtractor()
    transformers.ParakeetProcessor(extractor, tokenizer).save_pretrained(folder)
    encoder = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    encoder |= {"intermediate_size": 32, "subsampling_conv_channels": 4}
    config = transformers.ParakeetTDTConfig(
        vocab_size=5,
        blank_token_id=4,
        pad_token_id=1,
        decoder_hidden_size=16,
        encoder_config=encoder,
    )
    torch.manual_seed(0)
    model = transformers.ParakeetForTDT(config)
    model.generation_config.decoder_start_token_id = 4
    model.generation_config.suppress_tokens = [5 + n for n in range(len(config.durations))]
    model.save_pretrained(folder)
    return folder
