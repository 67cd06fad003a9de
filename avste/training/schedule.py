"""The learning-rate schedule."""

from avste.training.config import TrainerConfig

WSD_DECAY_SHARE = 0.2  # of the run, without `decay_steps`


def learning_rate(config: TrainerConfig, step: int, total_steps: int) -> float:
    """A linear rise to the peak, a decay to `final_fraction` of it, then flat.

    Under `schedule=wsd` the rate stays at its peak, and the decay ends with the run.
    """
    if step < config.warmup_steps:
        rise = step / config.warmup_steps
        return config.learning_rate * (config.start_fraction + (1 - config.start_fraction) * rise)
    start = _decay_start(config, total_steps)
    decay_steps = _fixed_decay_steps(config) or max(1, total_steps - start)
    progress = min(1.0, max(0, step - start) / decay_steps)
    if config.decay == "linear":
        return config.learning_rate * (1 - progress * (1 - config.final_fraction))
    return float(config.learning_rate * config.final_fraction**progress)


def allows_extension(config: TrainerConfig) -> bool:
    """False where the decay is stretched over the run, so that a longer one differs throughout."""
    return config.schedule == "wsd" or bool(config.decay_steps) or config.final_fraction == 1


def shared_steps(config: TrainerConfig, total_steps: int) -> int:
    """How many of its steps a run has in common with every longer one."""
    if config.schedule != "wsd" and allows_extension(config):
        return total_steps
    return min(total_steps, _decay_start(config, total_steps))


def _decay_start(config: TrainerConfig, total_steps: int) -> int:
    if config.schedule != "wsd":
        return config.warmup_steps
    decay_steps = config.decay_steps or int(WSD_DECAY_SHARE * total_steps)
    return max(config.warmup_steps, total_steps - decay_steps)


def _fixed_decay_steps(config: TrainerConfig) -> int | None:
    return None if config.schedule == "wsd" else config.decay_steps
