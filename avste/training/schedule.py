"""The learning-rate schedule."""

from avste.training.config import TrainerConfig


def learning_rate(config: TrainerConfig, step: int, total_steps: int) -> float:
    """A linear rise to the peak, a decay to `final_fraction` of it, then flat."""
    if step < config.warmup_steps:
        rise = step / config.warmup_steps
        return config.learning_rate * (config.start_fraction + (1 - config.start_fraction) * rise)
    decay_steps = config.decay_steps or max(1, total_steps - config.warmup_steps)
    progress = min(1.0, (step - config.warmup_steps) / decay_steps)
    if config.decay == "linear":
        return config.learning_rate * (1 - progress * (1 - config.final_fraction))
    return float(config.learning_rate * config.final_fraction**progress)
