"""What people put on small chips: an int8 policy, and a PID controller with state."""

import numpy as np

_draw = np.random.default_rng(3)
_SHAPES = (8, 64), (64, 64), (64, 2)
WEIGHTS = [_draw.integers(-127, 128, shape, np.int8) for shape in _SHAPES]
BIASES = [_draw.integers(-3000, 3000, shape[1], np.int32) for shape in _SHAPES]
OBSERVATIONS = _draw.integers(-128, 128, (3, 8), np.int8)
ERRORS = (3 * _draw.standard_normal(6)).astype(np.float32)


def policy(x):
    for w, b in zip(WEIGHTS, BIASES):
        sums = x.astype(np.int32) @ w.astype(np.int32) + b
        scaled = (sums.astype(np.int64) * 1_518_500_250 + (1 << 38)) >> 39
        x = np.clip(scaled, 0, 127).astype(np.int8)
    return sums


class Pid:
    def __init__(self):
        self.integral, self.last = np.float32(0.25), np.float32(0)

    def step(self, error):
        self.integral = min(max(self.integral + 0.1 * error, np.float32(-1)), np.float32(1))
        change, self.last = error - self.last, error
        return 2.5 * error + 0.3 * self.integral + 0.7 * change
