"""A model from the hub brings no code with it. tests/gpu runs them where kernels would be taken."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT

from avste.errors import InputError
from avste.io import hub


def with_settings(folder, **settings):
    shutil.copytree(folder, "llm")
    path = Path("llm/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return "llm"


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
def test_a_config_cannot_ask_for_a_kernel(llms, key, monkeypatch):
    from transformers.integrations import hub_kernels

    monkeypatch.setattr(hub_kernels, "get_kernel_hub", lambda *_, **__: pytest.fail("fetched"))
    name = with_settings(llms["llama"], **{key: "kernels-community/flash-attn2"})
    model = hub.load_model("AutoModelForCausalLM", name).train()
    assert (model.config._attn_implementation, model.use_kernels) == ("sdpa", False)


def test_a_quantised_model_is_refused(llms):
    name = with_settings(llms["llama"], quantization_config={"quant_method": "fp8"})
    with pytest.raises(InputError, match="kernels from the hub"):
        hub.load_model("AutoModelForCausalLM", name)


def test_every_model_is_loaded_through_that_one_function():
    for path in (ROOT / "avste").rglob("*.py"):
        calls = [line for line in path.read_text().splitlines() if ".from_pretrained(" in line]
        others = [
            c for c in calls if not any(k in c for k in ("Tokenizer", "Processor", "Extractor"))
        ]
        assert not others or path.name == "hub.py", path
