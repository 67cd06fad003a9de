"""The config of a run of format version 1, in today's options."""

from typing import Any

from avste.model.migrations import model_from_v1

AUDIO_SHARES = {
    "speed": "stranger_share",
    "quiet": "quiet_share",
    "mild_noise": "mild_share",
    "noise_burst": "burst_share",
}


def run_config_from_v1(config: dict[str, Any]) -> dict[str, Any]:
    """Options that version 1 had as constants are left out, and so count as their defaults."""
    trainer = {name: value for name, value in config["trainer"].items() if name != "tuned"}
    if "variety" not in config:  # a duplex model's run, or its voice's
        return config | {"trainer": trainer}
    model, variety = config["model"], config["variety"]
    soft = model["name"] == "avste" and "soft_targets" not in model["without"]
    token = {"label_smoothing": trainer.pop("label_smoothing"), "soft_share": 0.7 if soft else 0.0}
    loss = token | {
        "terms": _loss_terms(model, token),
        "other_voice_weight": trainer.pop("stranger_weight"),
    }
    augmentations = {
        "audio": _shares({name: variety[old] for name, old in AUDIO_SHARES.items()}),
        "video": _shares(variety["video"] | {"crop_flip": 1.0}),
        "features": _shares(
            {"audio_dropout": model["deaf_share"], "mimi_dropout": model["mimi_dropout"]}
        ),
    }
    kept = {name: variety[name] for name in ("speech", "speech_share", "fresh_share")}
    return config | {
        "trainer": trainer,
        "model": model_from_v1(model),
        "loss": loss,
        "variety": kept | augmentations,
    }


def _loss_terms(model: dict[str, Any], token: dict[str, float]) -> dict[str, Any]:
    if model["name"] == "paper":
        return {"token": token}
    guesses = ["guess"] if "first_guess" in model["without"] else ["guess", "first_guess"]
    others = {"keep_gate": {}, "restore_gate": {}, "acoustic": {"weight": 4.0}}
    return dict.fromkeys(guesses, token) | others


def _shares(shares: dict[str, float]) -> dict[str, Any]:
    return {name: {"share": share} for name, share in shares.items() if share}
