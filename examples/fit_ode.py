"""Fits a predator-prey model to noisy counts, through an adaptive solver that is a plain `while`.

pip install optax matplotlib
python examples/fit_ode.py [fit.png]
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax

import barejax

TRUE_RATES = np.array([1.1, 0.4, 0.1, 0.4])  # Birth, predation, growth and death.
START = np.array([8.0, 4.0])
TOLERANCE = 1e-6


def change(y, rates):
    prey, predators = y
    birth, predation, growth, death = rates
    return jnp.array([prey * (birth - predation * predators), predators * (growth * prey - death)])


def solve(rates, times):
    """The populations at `times`, by the Bogacki-Shampine method with control of the step."""
    path = jnp.zeros((len(times), 2))
    t, y, step = 0.0, jnp.asarray(START), 0.01
    for i, goal in enumerate(times):
        while t < goal:
            h = min(step, goal - t)
            k1 = change(y, rates)
            k2 = change(y + h / 2 * k1, rates)
            k3 = change(y + 3 * h / 4 * k2, rates)
            new = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
            error = h * jnp.abs(-5 * k1 / 72 + k2 / 12 + k3 / 9 - change(new, rates) / 8).max()
            if error < TOLERANCE:
                t, y, step = t + h, new, step * 1.1
            else:
                step = h / 2
        path[i] = y
    return path


def loss(log_rates, times, counts):
    return jnp.mean((jnp.log(solve(jnp.exp(log_rates), times)) - jnp.log(counts)) ** 2)


@barejax.jit(x64=True)
def fit(rates, times, counts):
    """Descends until the gradient is small. The optimiser's loop is compiled too."""
    optimizer = optax.adam(0.02)
    log_rates = jnp.log(rates)
    state = optimizer.init(log_rates)
    for steps in range(1, 5000):
        value, gradient = jax.value_and_grad(loss)(log_rates, times, counts)
        if steps % 100 == 1:
            print(f"step {steps:4}  loss {value:.5f}")
        if jnp.abs(gradient).max() < 1e-5:
            break
        updates, state = optimizer.update(gradient, state)
        log_rates = optax.apply_updates(log_rates, updates)
    return jnp.exp(log_rates)


simulate = barejax.jit(solve, x64=True)


def observe():
    times = np.linspace(0.5, 20, 40)
    noise = np.random.default_rng(0).normal(0, 0.05, (len(times), 2))
    return times, simulate(TRUE_RATES, times) * np.exp(noise)


def plot(guess, fitted, times, counts, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    dense = np.linspace(0, times[-1], 400)
    for k, name in enumerate(("prey", "predators")):
        axes.plot(times, counts[:, k], f"C{k}o", markersize=4, label=f"{name}, counted")
        axes.plot(dense, simulate(guess, dense)[:, k], f"C{k}:", label="first guess")
        axes.plot(dense, simulate(fitted, dense)[:, k], f"C{k}", label="fit")
    axes.set(xlabel="time", ylabel="population")
    figure.legend(loc="outside right upper")
    figure.savefig(file, dpi=120)


def main(file="fit.png"):
    times, counts = observe()
    guess = np.array([0.9, 0.3, 0.15, 0.55])
    fitted = fit(guess, times, counts)
    print(f"true   {TRUE_RATES}\nfitted {fitted.round(3)}")
    plot(guess, fitted, times, counts, file)
    print(f"wrote {file}")


if __name__ == "__main__":
    main(*sys.argv[1:])
