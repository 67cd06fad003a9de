"""Meta's AV-HuBERT files and the AV-STE authors' files, read without fairseq.

Nothing in a file is imported or run: each class that it names becomes an inert stand-in.
"""

import logging
import re
from pathlib import Path
from typing import Any

import torch

from avste.errors import InputError
from avste.io.pickles import Inert, unpickle
from avste.io.weights import Weights
from avste.model.config import ModelConfig, Size
from avste.model.resnet import STEM_FRAMES
from avste.options.registry import PartConfig
from avste.rates import VOCABULARY

log = logging.getLogger(__name__)

HEAD_WIDTH = 64  # in Base and Large; the number of heads leaves no trace in any shape
BACKBONE = "encoder.w2v_model."
FUSION_OF = {
    "av_hubert_crossattn_ent": "gated",
    "av_hubert_crossattn_soft": "soft",
    "av_hubert_crossattn_soft_rev": "reversed",
    "av_hubert_crossattn_noisy": "hard",
    "av_hubert_mimi_causal": "none",
}
# Pre-training's own tensors, and a recogniser's output layers.
UNUSED = re.compile(
    r"(encoder\.w2v_model\.)?(mask_emb|label_embs_concat|final_proj\.)"
    r"|decoder\.|(w2v_)?encoder\.proj\.|speaker_encoder\."
)
# The authors' files hold parts that their settings turn off, such as `speaker_logit_bias`, and
# their loader drops those. An unknown tensor in one of these three would change the result.
STRAY = re.compile(r"encoder\.(?!w2v_model\.|temporal_downsample\.|mimi_head\.)")
BACKBONE_NAMES = [
    (r"feature_extractor_audio\.proj", "audio"),
    (r"feature_extractor_video\.proj", "video.project"),
    (r"feature_extractor_video\.resnet\.frontend3D\.0(\.conv)?", "video.stem"),
    (r"feature_extractor_video\.resnet\.frontend3D\.1", "video.stem_bn"),
    (r"feature_extractor_video\.resnet\.frontend3D\.2", "video.stem_relu"),
    *[
        (
            rf"feature_extractor_video\.resnet\.trunk\.layer{1 + block // 2}\.{block % 2}",
            f"video.blocks.{block}",
        )
        for block in range(8)
    ],
    (r"layer_norm", "join_norm"),
    (r"post_extract_proj", "join"),
    (r"encoder\.pos_conv\.(0|conv)", "position"),
    (r"encoder\.layers\.(\d+)\.self_attn\.(q|k|v|out)_proj", r"layers.\1.\2"),
    (r"encoder\.layers\.(\d+)\.self_attn_layer_norm", r"layers.\1.attention_norm"),
    (r"encoder\.layers\.(\d+)\.final_layer_norm", r"layers.\1.mlp_norm"),
    (r"encoder\.layers\.(\d+)\.fc1", r"layers.\1.up"),
    (r"encoder\.layers\.(\d+)\.fc2", r"layers.\1.down"),
    (r"encoder\.layer_norm", "norm"),
]
NAMES = [
    *[(rf"(?:{re.escape(BACKBONE)})?{old}\.", f"encoder.{new}.") for old, new in BACKBONE_NAMES],
    (r"encoder\.temporal_downsample\.", "downsample."),
    (r"encoder\.mimi_head\.net\.1\.", "head.linear."),
    (r"encoder\.cross_attn_fuser\.noisy_embed\.", "fusion.table."),
    (r"encoder\.cross_attn_fuser\.noisy_proj\.", "fusion.project."),
    (r"encoder\.cross_attn_fuser\.cross_attn\.in_proj_", "fusion.qkv."),
    (r"encoder\.cross_attn_fuser\.cross_attn\.out_proj\.", "fusion.out."),
    (r"encoder\.cross_attn_fuser\.norm\.", "fusion.norm."),
    (r"encoder\.cross_attn_fuser\.gate_w$", "fusion.prior_weight"),
    (r"encoder\.cross_attn_fuser\.gate_mlp\.0\.", "fusion.gate_hidden."),
    (r"encoder\.cross_attn_fuser\.gate_mlp\.2\.", "fusion.gate_out."),
]


def read(path: Path) -> tuple[ModelConfig, Weights]:
    """The model that a file holds, under our names.

    An AV-HuBERT file gives the `encoder.` tensors alone, and a config with `centred` set.
    """
    saved = unpickle(path)
    if not isinstance(saved, dict) or not isinstance(saved.get("model"), dict):
        raise InputError(f"{path} is neither an AV-HuBERT nor an AV-STE checkpoint")
    stored = _plain(saved.get("cfg"))
    settings = stored.get("model") if isinstance(stored, dict) else _plain(saved.get("args"))
    settings = settings if isinstance(settings, dict) else {}
    try:
        weights = _reshape(_rename(saved["model"], path))
        size = _size(weights)
    except (AttributeError, IndexError, TypeError, ZeroDivisionError):
        raise InputError(f"{path} holds tensors of unexpected kinds or shapes") from None
    except KeyError as missing:
        raise InputError(f"{path} lacks the tensor that becomes {missing}") from None
    if settings.get("_name") == "av_hubert" and settings.get("layer_norm_first") is False:
        raise InputError(f"{path} is a post-norm AV-HuBERT; only pre-norm ones are supported")
    if "head.linear.weight" not in weights:
        return ModelConfig(size=size, lookahead_frames=None, centred=True), weights
    return _avste_config(settings, size, weights, path), weights


def make_causal(weights: Weights) -> Weights:
    """Move AV-HuBERT's two centred kernels into causal ones, keeping each tap at its own time."""
    # Future taps become the most distant past, with a norm of zero: silent, but free to learn.
    future = (weights["encoder.position.weight_g"].shape[2] - 1) // 2
    norms = weights["encoder.position.weight_g"].roll(future, dims=2)
    norms[..., :future] = 0
    causal = {
        "encoder.position.weight_g": norms,
        "encoder.position.weight_v": weights["encoder.position.weight_v"].roll(future, dims=2),
    }
    if (stem := weights.get("encoder.video.stem.weight")) is not None:
        half, causal_stem = STEM_FRAMES // 2, torch.zeros_like(stem)
        causal_stem[:, half:] = stem[:, : half + 1]
        # The present stands in for the future, so a still mouth gives the same output as before.
        causal_stem[:, -1] += stem[:, half + 1 :].sum(1)
        causal["encoder.video.stem.weight"] = causal_stem
    return weights | causal


def _plain(value: Any) -> Any:
    """Settings as dicts, whether they were saved as such, as a Namespace or by omegaconf."""
    if isinstance(value, Inert):
        state = getattr(value, "state", None)
        if isinstance(state, dict):
            return _plain(state.get("_content", state.get("_val", state)))
        return None
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value


def _rename(tensors: Weights, path: Path) -> Weights:
    weights, strays = {}, []
    is_avste = any(name.startswith("encoder.mimi_head.") for name in tensors)
    for name, tensor in tensors.items():
        name = name.replace("w2v_encoder.w2v_model.", BACKBONE)
        if UNUSED.match(name):
            continue
        rule = next(((old, new) for old, new in NAMES if re.match(old, name)), None)
        if rule is not None:
            weights[re.sub(*rule, name, count=1)] = tensor
        elif is_avste and STRAY.match(name):
            strays.append(name)
        else:
            raise InputError(f"{path} holds {name}, which has no place in this model")
    if strays:
        log.info("Leaving out of %s, as the authors do: %s.", path, ", ".join(strays))
    return weights


def _reshape(weights: Weights) -> Weights:
    weights["encoder.video.stem.weight"] = weights["encoder.video.stem.weight"][:, 0]
    for name in [name for name in weights if ".q." in name]:
        parts = [weights.pop(name.replace(".q.", f".{part}.")) for part in "qkv"]
        weights[name.replace(".q.", ".qkv.")] = torch.cat(parts)
    if "downsample.weight" in weights:
        weights["downsample.weight"] = weights["downsample.weight"][:, :, None]
    if "fusion.table.weight" in weights:
        # The hard variant keeps a row for padding after the last token's.
        weights["fusion.table.weight"] = weights["fusion.table.weight"][:VOCABULARY]
        for kind in ("weight", "bias"):
            qkv = weights.pop(f"fusion.qkv.{kind}")
            weights[f"fusion.query.{kind}"] = qkv[: len(qkv) // 3]
            weights[f"fusion.key_value.{kind}"] = qkv[len(qkv) // 3 :]
    return weights


def _size(weights: Weights) -> Size:
    width, group_width, taps = weights["encoder.position.weight_v"].shape
    return Size(
        layers=sum(name.endswith(".up.weight") for name in weights),
        width=width,
        heads=max(1, width // HEAD_WIDTH),
        ffn_width=len(weights["encoder.layers.0.up.weight"]),
        position_kernel=taps,
        position_groups=width // group_width,
    )


def _avste_config(
    settings: dict[str, Any], size: Size, weights: Weights, path: Path
) -> ModelConfig:
    if settings.get("_name") not in FUSION_OF:
        raise InputError(f"{path} is of the variant {settings.get('_name')}, which is unsupported")
    fusion = PartConfig(name=FUSION_OF[settings["_name"]])
    lookahead = settings.get("lookahead_frames", 4)
    if "fusion.table.weight" in weights:
        fusion.options = {
            "heads": settings.get("cross_attn_heads", 4),
            "embed_width": weights["fusion.table.weight"].shape[1],
            "temperature": settings.get("logit_temperature", 1.0),
        }
    as_released = {
        "speaker_cond": str(settings.get("speaker_cond")).lower() == "none",
        "prefix_length": not settings.get("prefix_length"),
        "cross_attn_lookahead": settings.get("cross_attn_lookahead", lookahead) == lookahead,
    }
    for option in (option for option, usual in as_released.items() if not usual):
        raise InputError(f"{path} sets {option} to {settings[option]}, which is unsupported")
    return ModelConfig(size=size, fusion=fusion, logits="release", lookahead_frames=lookahead)
