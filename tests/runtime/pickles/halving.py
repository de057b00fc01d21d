"""`format1/halving.pickle` is `barejax.jit(halve, static_argnames="limit")`."""


def halve(x, limit):
    while x > limit:
        x = x / 2
    return x
