"""Filters and cosine transforms in whole programs, on symbolic sizes, and under derivatives."""

import jax
import numpy as np
import pytest
import scipy.fft
import scipy.fftpack
from against_python import as_python, like_python, rand
from scipy import signal

import barejax

SOS = signal.butter(5, 0.3, output="sos")
B, A = signal.butter(3, 0.3)


@like_python(rand(50))
def test_a_filter_is_designed_inside_the_function(x):
    b, a = signal.butter(3, [5, 20], "band", fs=100)
    sos = signal.cheby1(4, 1, 0.2, output="sos")
    first, _ = signal.lfilter(b, a, x, zi=signal.lfilter_zi(b, a) * x[0])
    return signal.sosfilt(sos, first, zi=signal.sosfilt_zi(sos) * first[0])


class Lowpass:
    def __init__(self, cutoff):
        self.sos = signal.butter(4, cutoff, output="sos")
        self.state = np.zeros((len(self.sos), 2))

    def process(self, block):
        smoothed, self.state = signal.sosfilt(self.sos, block, zi=self.state)
        return smoothed


@like_python(rand(40, 8))
def test_a_class_filters_a_stream_of_blocks(blocks):
    lowpass, out = Lowpass(0.2), np.empty_like(blocks)
    for k in range(len(blocks)):
        out[k] = lowpass.process(blocks[k])
    return out, lowpass.state


@like_python(rand(400))
def test_a_front_end_for_speech(audio):
    emphasised = signal.lfilter([1, -0.97], 1, audio)
    frames = np.lib.stride_tricks.sliding_window_view(emphasised, 64)[::32] * np.hamming(64)
    power = np.abs(np.fft.rfft(frames)) ** 2
    bank = np.maximum(1 - np.abs(np.arange(33) - np.linspace(1, 31, 26)[:, None]) / 2, 0)
    return scipy.fftpack.dct(np.log(power @ bank.T), type=2, axis=1, norm="ortho")[:, :13]


@as_python(rand(6))
def test_a_transform_that_may_overwrite_is_not_its_operand(x):
    return scipy.fft.dct(x + 1, overwrite_x=True)


def test_a_denominator_may_turn_out_to_have_one_item():
    x = np.array([1, np.nan, 2, 3, 4, 5])
    calls = [(B[:2], A[:1], x), (B, A, rand(6)), (B[:1], A, rand(2)), (B, A * [0, 1, 1, 1], x)]
    compiled = barejax.jit(lambda b, a, x: signal.lfilter(b, a, x), shapes=("p", "q", "n"))
    for args in calls[:-1]:
        np.testing.assert_allclose(compiled(*args), signal.lfilter(*args), 1e-12)
    with pytest.raises(ValueError, match=r"a\[0\]"):
        compiled(*calls[-1])


def test_a_signal_of_any_length():
    def smooth(x, state):
        return *signal.sosfilt(SOS, x, zi=state), signal.sosfiltfilt(SOS, x, padlen=2)

    compiled, state = barejax.jit(smooth, shapes=("n", None)), rand(3, 2)
    for x in rand(3), rand(100):
        for got, want in zip(compiled(x, state), smooth(x, state), strict=True):
            np.testing.assert_allclose(got, want, 0, 1e-13, strict=True)
    with pytest.raises(ValueError, match="greater than padlen"):
        compiled(rand(2), state)


def slopes(function, x, step=1e-6):
    nudges = step * np.eye(x.size).reshape(-1, *x.shape)
    differences = [function(x + nudge) - function(x - nudge) for nudge in nudges]
    return np.reshape(differences, x.shape) / (2 * step)


def recursive(x):
    y, state = signal.lfilter(x[:3], 4 + x[3:5], x, zi=x[5:7])
    return np.sum(np.sin(y)) + state[0]


def in_sections(x):
    sos = np.stack([np.concatenate([x[:3], [1.0], x[3:5] / 9]), SOS[1]])
    y, state = signal.sosfilt(sos, x, zi=x[4:8].reshape(2, 2))
    return np.sum(np.sin(y)) + state[1, 0]


def without_feedback(x):
    return np.sum(np.sin(signal.lfilter(x[:3], 2.0, x)))


def both_ways(x):
    return np.sum(np.sin(signal.filtfilt(x[:2], [4 + x[2], 1], x)))


def transformed(x):
    return np.sum(np.sin(scipy.fft.idst(scipy.fft.dct(x, n=70), norm="ortho", n=16)))


@pytest.mark.parametrize(
    ("loss", "shapes"),
    [
        *((loss, "static") for loss in (recursive, in_sections, transformed)),
        *(
            pytest.param(loss, shapes, marks=pytest.mark.sweep)
            for loss in (without_feedback, both_ways)
            for shapes in ("static", ("n",))
        ),
        *(pytest.param(loss, ("n",), marks=pytest.mark.sweep) for loss in (recursive, transformed)),
    ],
)
def test_gradients(loss, shapes):
    x = rand(10)
    gradient = barejax.jit(barejax.grad(loss), shapes=shapes, x64=True)
    np.testing.assert_allclose(gradient(x), slopes(loss, x), 1e-5, 1e-7)


def test_a_batch_of_filters():
    tables, x = np.stack([SOS, SOS[::-1]]), rand(9)
    batched = jax.vmap(barejax.jit(lambda sos: signal.sosfilt(sos, x), x64=True))
    with jax.enable_x64():
        np.testing.assert_allclose(batched(tables), [signal.sosfilt(sos, x) for sos in tables])


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_each_way_of_transforming(name, kind):
    transform = getattr(scipy.fft, name)

    def twice(x):
        return transform(x, kind, norm="ortho"), transform(x, kind, orthogonalize=True)

    for shapes, lengths in (("static", (32, 67)), (("n",), (2, 7, 40, 74))):
        compiled = barejax.jit(twice, shapes=shapes)
        for x in map(rand, lengths):
            np.testing.assert_allclose(compiled(x), twice(x), 0, 1e-12)
