"""Synthetic words, and a small convolutional network that learns to tell them apart."""

import flax.linen as nn
import jax
import numpy as np
import optax

FRAMES, BANDS = 24, 12
# The band in which each word's tone starts, turns and ends.
WORDS = {
    "up": (3, 5.5, 8),
    "down": (8, 5.5, 3),
    "left": (4, 7.5, 4),
    "right": (7, 3.5, 7),
    "stop": (5.5, 5.5, 5.5),
    "silence": (-99, -99, -99),
}


def clips(count, seed):
    """Spectrograms of words in noise, at random times, speeds, pitches and loudness."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(len(WORDS), size=count)
    middle, length, pitch, loudness = rng.uniform(
        (9, 6, -1.5, 0.7), (15, 9, 1.5, 2.2), (count, 1, 4)
    ).transpose(2, 0, 1)
    time = (np.arange(FRAMES) - middle) / length
    start, turn, end = np.array(list(WORDS.values()))[labels].T[..., None]
    tone = pitch + turn + np.abs(time) * (np.where(time < 0, start, end) - turn)
    level = loudness * (np.abs(time) < 1)
    sound = level[..., None] * np.exp(-((np.arange(BANDS) - tone[..., None]) ** 2) / 2)
    return (sound + rng.normal(0, 0.6, sound.shape)).astype(np.float32), labels


class Network(nn.Module):
    @nn.compact
    def __call__(self, x, training=False):
        def normalised(x):
            return nn.relu(nn.BatchNorm(not training, momentum=0.9)(x))

        x = normalised(nn.Conv(12, 5, strides=2)(x))
        x = normalised(nn.Conv(16, 5, strides=2)(x))
        x = normalised(nn.Conv(16, 3)(x))
        return nn.Dense(len(WORDS))(x.mean(-2))


def train(steps=600):
    """The trained network, as a function from one window of frames to a score for each word."""
    network, optimiser = Network(), optax.adam(optax.cosine_decay_schedule(0.01, steps))
    x, labels = clips(32 * steps, seed=0)

    def loss(params, stats, x, labels):
        variables = {"params": params, **stats}
        scores, stats = network.apply(variables, x, training=True, mutable="batch_stats")
        return optax.softmax_cross_entropy_with_integer_labels(scores, labels).mean(), stats

    def update(carry, batch):
        params, stats, moments = carry
        slope, stats = jax.grad(loss, has_aux=True)(params, stats, *batch)
        change, moments = optimiser.update(slope, moments)
        return (optax.apply_updates(params, change), stats, moments), None

    @jax.jit
    def fit(x, labels):
        stats = network.init(jax.random.key(0, impl="rbg"), x[0])
        params = stats.pop("params")
        carry = params, stats, optimiser.init(params)
        (params, stats, _), _ = jax.lax.scan(update, carry, (x, labels))
        return {"params": params, **stats}

    variables = fit(x.reshape(steps, -1, FRAMES, BANDS), labels.reshape(steps, -1))
    return lambda window: network.apply(variables, window)
