"""Confidence intervals for means and their differences."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

_STEPS = 200


@functools.lru_cache(maxsize=256)
def t_95(freedom: float) -> float:
    """Student's t for 95%, two-sided, at any degrees of freedom from 1 up."""
    if freedom >= 30:
        return 1.959964 + 2.37227 / freedom + 2.8225 / freedom**2 + 2.556 / freedom**3  # Fisher
    # With t = sqrt(freedom) * tan(a), the density is proportional to cos(a) ** (freedom - 1).
    whole = math.sqrt(math.pi) * math.exp(math.lgamma(freedom / 2) - math.lgamma(freedom / 2 + 0.5))
    angle = math.atan(1.96 / math.sqrt(freedom))
    for _ in range(50):  # Newton's method, which nears the root from below
        step = (0.95 * whole / 2 - _area(angle, freedom - 1)) / math.cos(angle) ** (freedom - 1)
        angle += step
        if abs(step) < 1e-10:
            break
    return math.sqrt(freedom) * math.tan(angle)


def _area(end: float, power: float) -> float:
    """Under cos ** power from 0 to `end`, by Simpson's rule."""
    weights = [1, *[4, 2] * (_STEPS // 2 - 1), 4, 1]
    heights = (math.cos(end * at / _STEPS) ** power for at in range(_STEPS + 1))
    return float(sum(w * h for w, h in zip(weights, heights, strict=True)) * end / _STEPS / 3)


def margin(errors: Sequence[float], runs: Sequence[int]) -> float:
    """Half the 95% interval of a mean or, by Welch's method, of a difference of means."""
    error = math.hypot(*errors)
    if not error:
        return error
    shares = sum((each / error) ** 4 / (n - 1) for each, n in zip(errors, runs, strict=True))
    return t_95(max(1 / shares, 1)) * error
