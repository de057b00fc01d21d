"""Sizes for array programs, on both sides of the places where the compiler changes its plan."""

import math

# Tiny arrays, the lanes of each vector, register tiles, and the rows of cache tiles and panels.
EDGES = (4, 8, 12, 16, 24, 32, 48, 64, 128, 256, 512, 1024, 4096, 16384, 65536, 262144)
# The most items in an array, each with its weight. Tiles and threads start in the last two.
SCALES = {100: 25, 1500: 45, 20_000: 18, 150_000: 8, 600_000: 4}


def scale(generator):
    return generator.choices(list(SCALES), list(SCALES.values()))[0]


def size(generator, least, most):
    near = [edge + step for edge in EDGES for step in (-1, 0, 0, 1, 2)]
    near = [n for n in (1, 2, 3, *near) if least <= n <= most]
    if not near or generator.random() < 0.15:
        return generator.randint(least, max(least, most))
    return generator.choice(near[-generator.choice((8, 20, 99)) :])


def shape(generator, rank, items, least=1):
    """A shape of at most about `items` items, often long on one axis and short on another."""
    found = []
    for left in reversed(range(rank)):
        room = items // math.prod(found) // least**left
        is_even = generator.random() < 0.6
        found.append(size(generator, least, int(room ** (1 / (left + 1))) + 1 if is_even else room))
    generator.shuffle(found)
    return tuple(found)
