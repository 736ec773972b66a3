"""Learning-rate schedules: a linear warm-up, and then a decay."""

import math


def rate_factor(schedule: str, step: int, warmup_steps: int, progress: float) -> float:
    """Return the learning rate of an update as a fraction of the peak rate.

    The first update has `step` 1. `progress` goes from 0 at the end of the warm-up to 1 at the run's limit.
    """
    if step <= warmup_steps:
        return step / warmup_steps
    progress = min(max(progress, 0.0), 1.0)
    return {
        "constant": 1.0,
        "inverse_sqrt": math.sqrt(max(warmup_steps, 1) / step),
        "linear": 1 - progress,
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
    }[schedule]
