"""What a function reads outside itself is seen as it is now, and what it changes, changes."""

import functools
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from following import follow, load

import barejax


def changing(template, count=8):
    return ["pass", *(template.format(k=k) for k in range(2, count))]


PLAIN = "class P: pass\np = P()\n"
READS = {
    "float": ("GAIN = 1.0\nf = jit(lambda x: x * GAIN)", changing("GAIN = {k}.5"), 2),
    "int": ("N = 1\nf = jit(lambda x: x * N + N // 2)", changing("N = {k}"), 3),
    "zero": ("Z = 0.0\nf = jit(lambda x: np.copysign(x, Z))", ["pass", "Z = -0.0"], 2),
    "type": ("N = 1\nf = jit(lambda x: x * (type(N) is int))", ["pass", "N = True", "N = 1.0"], 3),
    "flag": (
        "ON = True\nf = jit(lambda x: x if ON else x[:1])",
        changing("ON = {k} % 2 == 0"),
        2,
    ),
    "string": (
        "MODE = 'ab'\nf = jit(lambda x: x + (MODE == 'ab'))",
        ["pass", "MODE = 'c'", "MODE = ''.join(['a', 'b'])"],
        2,
    ),
    "axis": (
        "AXIS = 0\nf = jit(lambda x: np.ones((1, 2, 3, 4, 5)).cumsum(AXIS).sum(AXIS).size * x)",
        changing("AXIS = {k} % 5"),
        5,
    ),
    "small array": ("T = np.ones(3)\nf = jit(lambda x: x + T)", changing("T[1] = {k}"), 2),
    "rebound array": ("T = np.ones(3)\nf = jit(lambda x: x + T)", changing("T = T * {k}"), 2),
    "large array": ("T = np.ones(999)\nf = jit(lambda x: x + T[5])", changing("T[5] = {k}"), 1),
    "view": (
        "B = np.ones((9, 3))\nT = B[::4, 1]\nf = jit(lambda x: x + T)",
        changing("B[4] = {k}"),
        2,
    ),
    "growing array": (
        "T = np.ones(300)\nf = jit(lambda x: x * T.sum())",
        changing("T = np.ones(300 + {k})"),
        3,
    ),
    "tuple": (
        "P = (1.0, 2.0)\n@jit\ndef f(x):\n    a, b = P\n    return a * x + b",
        changing("P = ({k}.0, 0.5)"),
        2,
    ),
    "dict": (
        "P = {'a': 1.0, 'w': [np.ones(3)]}\nf = jit(lambda x: P['a'] * x + P['w'][0])",
        changing("P = {{'a': {k}.0, 'w': [np.full(3, {k}.0)]}}"),
        2,
    ),
    "keys": (
        "P = {'a': 1.0}\nf = jit(lambda x: x + sum(P.values()))",
        ["pass", "P['b'] = 2.0", "del P['a']"],
        3,
    ),
    "new attribute": (
        PLAIN + "f = jit(lambda x: x * (p.g if hasattr(p, 'g') else 1) + getattr(P, 'h', 0))",
        ["pass", "p.g = 2", "del p.g", "P.g = 3", "P.h = 4"],
        4,
    ),
    "caught attribute": (
        PLAIN + "@jit\ndef f(x):\n try: return x * p.g\n except AttributeError: return x",
        ["pass", "p.g = 2"],
        2,
    ),
    "attribute of a module or a function": (
        "m = types.ModuleType('m')\ng = lambda: 0\n"
        "f = jit(lambda x: x * getattr(m, 'a', 1) + getattr(g, 'a', 0))",
        ["pass", "m.a = 2", *changing("g.a = {k}.0")],
        4,
    ),
    "hidden method": (
        PLAIN + "P.m = lambda _: 1\nf = jit(lambda x: x * p.m())",
        ["pass", "p.m = lambda: 2"],
        2,
    ),
    "vars": (
        PLAIN + "p.a = 1.0\nf = jit(lambda x: x * sum(vars(p).values()))",
        changing("p.b = {k}.0"),
        3,
    ),
    "attrgetter": (
        PLAIN + "import operator\np.g, get = 1.0, operator.attrgetter('g')\n"
        "f = jit(lambda x: x * get(p))",
        changing("p.g = {k}.0"),
        2,
    ),
    "format": (
        PLAIN + "p.g, S = 1, '{0.g}'\nf = jit(lambda x: x * len(S.format(p)))",
        ["pass", "p.g = 222"],
        2,
    ),
    "__getattr__": (
        PLAIN + "p.d = {'g': 1.0}\nP.__getattr__ = lambda s, n: s.d[n] if n == 'g' else None.no\n"
        "f = jit(lambda x: x * p.g)",
        changing("p.d['g'] = {k}.0"),
        3,
    ),
    "descriptor": (
        "class D:\n def __get__(self, p, _): return p.hidden\nclass P:\n g = D()\n"
        "p = P()\np.hidden = 1.0\nf = jit(lambda x: x * p.g)",
        changing("p.hidden = {k}.0"),
        3,
    ),
    "cached property": (
        "class P:\n a = 1.0\n g = functools.cached_property(lambda s: s.a * 2)\n"
        "p = P()\nf = jit(lambda x: x * p.g)",
        ["pass", "p.a = 2.0", "del p.g", "p.g = 9.0"],
        5,
    ),
    "namespace": (
        "import argparse\no = argparse.Namespace(g=1.0)\nf = jit(lambda x: x * o.g)",
        changing("o.g = {k}.0"),
        2,
    ),
    "slot": (
        "class P: __slots__ = 'g'\np = P()\nf = jit(lambda x: x * getattr(p, 'g', 1.0))",
        ["pass", "p.g = 2.0"],
        2,
    ),
    "overridden method": (
        "class B:\n def m(s): return 1\nclass P(B):\n def m(s): return super().m()\n"
        "p = P()\nf = jit(lambda x: x * p.m())",
        ["pass", "B.m = lambda s: 2"],
        2,
    ),
    "objects of the standard library": (
        PLAIN + "import ctypes, threading, weakref\nd, c, t = {'a': 1.0}, ctypes.c_int(1), "
        "threading.local()\np.g = t.g = 1.0\nv, w = d.values(), weakref.ref(p)\n"
        "f = jit(lambda x: x * sum(v) + c.value + t.g * w().g)",
        ["pass", "d['a'] = 2.0", "c.value = 3", "t.g = 4.0", "p.g = 5.0"],
        5,
    ),
    "defaults": (
        "def g(a=1.0): return a\nf = jit(lambda x: x * g())",
        ["pass", "g.__defaults__ = (2.0,)"],
        2,
    ),
    "globals": (
        "G1 = 1.0\nf = jit(lambda x: x * globals()['G' + str(1)] + ('H' in globals()))",
        [*changing("G1 = {k}.0"), "H = 0"],
        3,
    ),
    "eval in a helper": (
        "G = 1.0\ng = lambda: eval('G')\nf = jit(lambda x: x * g())",
        changing("G = {k}.0", 5),
        4,
    ),
    "long list": (
        "L = [1.0] * 99\nf = jit(lambda x: x + L[50] + len(L))",
        changing("L[50] = {k}.0"),
        2,
    ),
    "set": ("S = {1}\nf = jit(lambda x: x + (2 in S))", ["pass", "S.add(2)"], 2),
    "helper": (
        "def g(x): return x\nf = jit(lambda x: g(x))",
        ["pass", "g = np.square", "g = lambda x: -x", "g.__code__ = (lambda x: x + 1).__code__"],
        4,
    ),
    "helper's global": (
        "K = 1.0\ndef g(x): return K * x\nf = jit(lambda x: g(x) + K)",
        changing("K = {k}.0"),
        2,
    ),
    "compiled helper's global": (
        "K = 1.0\ng = jit(lambda x: K * x)\nf = jit(lambda x: g(x))",
        changing("K = {k}.0"),
        2,
    ),
    "new closures": (
        "make = lambda k: lambda x: k * x\ng = make(1.0)\nf = jit(lambda x: g(x))",
        changing("g = make({k}.0)"),
        2,
    ),
    "builtin": ("f = jit(lambda x: abs(x))", ["pass", "abs = np.square"], 2),
    "cell": (
        """
def make(k):
    def put(new):
        nonlocal k
        k = new
    return jit(lambda x: k * x), put
f, put = make(1.0)""",
        changing("put({k}.0)"),
        2,
    ),
    "default": (
        "W = np.ones(3)\nf = jit(lambda x, w=W: x * w)",
        ["pass", "W[0] = 5", "W[1] = 6"],
        3,
    ),
    "attribute": (
        "c = types.SimpleNamespace(rate=1.0, notes=[])\nf = jit(lambda x: x * c.rate)",
        changing("c.rate = {k}.0; c.notes.append(0)"),
        2,
    ),
    "class attribute": (
        "class C:\n    rate = 1.0\nc = C()\nf = jit(lambda x: x * c.rate)",
        ["pass", "C.rate = 2.0", "c.rate = 3.0"],
        3,
    ),
    "module attribute": (
        "m = types.ModuleType('settings')\nm.rate = 1.0\nf = jit(lambda x: x * m.rate)",
        changing("m.rate = {k}.0"),
        2,
    ),
    "self": (
        """
class Layer:
    def __init__(self): self.w, self.unused = np.ones(3), []
    @property
    def twice(self): return 2 * self.w
    @jit
    def run(self, x): return x * self.twice
layer = Layer()
f = lambda x: layer.run(x)""",
        changing("layer = Layer(); layer.w *= {k}; layer.unused += [0] * {k}"),
        2,
    ),
    "operator": (
        """
K = 1.0
class Scale:
    def __rmul__(self, x): return K * x
    __array_ufunc__ = None
s = Scale()
f = jit(lambda x: x * s)""",
        changing("K = {k}.0"),
        2,
    ),
    "frozen dataclass": (
        """
@dataclasses.dataclass(frozen=True)
class Config:
    rate: float
c = Config(1.0)
f = jit(lambda x: x * c.rate)""",
        changing("c = Config({k}.0)"),
        2,
    ),
    "partial": (
        "W = np.ones(3)\nf = jit(functools.partial(np.add, W))",
        ["pass", "W[0] = 5"],
        2,
    ),
}


@pytest.mark.parametrize("semantics", ["numpy", "jax"])
@pytest.mark.parametrize("case", READS)
def test_a_change_is_seen_without_compiling_for_each_call(tmp_path, case, semantics):
    source, steps, most = READS[case]
    follow(tmp_path, source, steps, "f(x)", most, semantics=semantics)


def test_a_jax_array_that_is_rebound_becomes_an_input(tmp_path):
    source = "P = {'w': jnp.ones(3)}\nf = jit(lambda x: x * P['w'])"
    follow(tmp_path, source, changing("P = {{'w': P['w'] + {k}}}"), "f(x)", 2)


def test_an_outer_value_keeps_its_bits_under_jax(tmp_path):
    source = """
    T, S = np.full(999, 1.7e9), 1.7e9
    f = jit(lambda x: jnp.abs(x) + (T[1] - T[0]) + (S - T[0]))
    """
    follow(tmp_path, source, changing("T[1] += 0.125; S += 0.25"), "f(x)", 2)


def test_a_library_that_calls_the_users_function_sees_the_change(tmp_path):
    source = """
    import optax
    T = np.ones(999, np.float32)
    rule = optax.stateless(lambda g, _: g * T[0])
    f = jit(lambda x: rule.update(x, ())[0])
    """
    pytest.importorskip("optax")
    follow(tmp_path, source, ["pass", "T[0] = 2"], "f(x)", 2)


WRITES = {
    "global in a branch": (
        "N = 0\n@jit\ndef f(x):\n global N\n if x[0] > 5: N = 7\n elif x[N % 3] > 1: N += 2\n"
        " else: N += 1",
        "f(x), N",
        3,
    ),
    "global in a loop": (
        "S = 0.0\ndef add(v):\n global S\n S += v\n@jit\ndef f(x):\n global S\n"
        " for i in range(int(x[2])):\n  S *= 0.5\n  if i: add(x[i])",
        "f(x), S",
        3,
    ),
    "global that is only assigned": (
        "N, k = 1, 0\n@jit\ndef f(v):\n global N\n if v == 2: N = 5",
        "f(k := k + 1), N",
        3,
    ),
    "global": ("N = 0\n@jit\ndef f(x):\n    global N\n    N += 1\n    return N", "f(x), N", 3),
    "nonlocal": (
        """
def make(total=0.0):
    def add(x):
        nonlocal total
        for item in x:
            if item > 1:
                total += float(item)
        return total
    return jit(add)
f = make()""",
        "f(x)",
        2,
    ),
    "array": ("T = np.zeros(3)\n@jit\ndef f(x):\n    T[int(x[0])] += 1", "f(x), T", 1),
    "view of an array": (
        "T = np.zeros(6).reshape(2, 3)\n@jit\ndef f(x):\n    T[1][:] += x",
        "f(x), T",
        1,
    ),
    "ring": (
        """
class Ring:
    def __init__(self): self.head, self.items, self.last = 0, np.zeros(4), None
    @jit
    def push(self, x):
        self.items[self.head] += x[self.head % 3]
        self.head = (self.head + 1) % 4
ring = Ring()""",
        "ring.push(x), ring.head, ring.items",
        3,
    ),
    "swap": (
        """
s = types.SimpleNamespace(a=np.zeros(300, np.float32), b=np.ones(300, np.float32))
first = s.a
@jit
def f(x):
    s.a, s.b = s.b, s.a""",
        "f(x), s.a is first, s.b is first",
        2,
    ),
    "new array": (
        "s = {'y': np.zeros(3, np.float32)}\n@jit\ndef f(x):\n    s['y'] = s['y'] / 2 + x",
        "f(x), s",
        2,
    ),
    "log": ("LOG = []\n@jit\ndef f(x):\n    LOG.append(x.sum())", "f(x), LOG", 1),
    "log in a loop": (
        "LOG = []\n@jit\ndef f(x):\n    for k in range(int(x[2])):\n        LOG.append(x[k])",
        "f(x), LOG",
        1,
    ),
}


@pytest.mark.parametrize("semantics", ["numpy", "jax"])
@pytest.mark.parametrize("case", WRITES)
def test_a_change_to_outer_state_is_made_by_each_call(tmp_path, case, semantics):
    source, observed, most = WRITES[case]
    follow(tmp_path, source, ["pass"] * 5, observed, most, semantics=semantics)


def test_a_static_effect_happens_on_each_call_or_as_under_jax_jit():
    for semantics, count in (("numpy", 3), ("jax", 1)):
        log = []
        f = barejax.jit(lambda x: log.append("called"), semantics=semantics)
        for _ in range(3):
            f(1.0)
        assert (log, f.cache_info().compiles) == (["called"] * count, 1)


def test_a_change_is_seen_under_a_jax_transformation():
    scale = 2.0
    f = barejax.jit(lambda x: scale * x * x)
    assert jax.grad(f)(1.0) == 4
    scale = 3.0
    assert jax.grad(f)(1.0) == 6 == barejax.grad(f)(1.0)


@pytest.mark.parametrize("semantics", ["numpy", "jax"])
def test_an_export_that_would_freeze_a_counter_is_refused(tmp_path, semantics):
    class Window:
        head = 0

        def push(self, ring):
            ring[self.head] = 1
            Window.head += 1

    window = Window()
    with pytest.raises(barejax.Error, match="outlives the call") as caught:
        barejax.export(window.push, np.zeros(4, "f"), name="f", out=tmp_path, semantics=semantics)
    assert "Window.head += 1" in caught.value.location.excerpt()
    assert window.head == 0


def test_a_trace_leaves_the_real_variables_alone():
    """Another thread may be reading them."""
    table, seen = np.ones(999), []
    looker = threading.Thread(target=lambda: seen.append(type(table)))

    @functools.cache  # It runs as it is, while the function is traced.
    def look():
        looker.start()
        looker.join()
        return 0

    assert barejax.jit(lambda x: x + table[0] + look())(1.0) == 2
    assert seen == [np.ndarray]


def test_a_closed_over_jax_array_gives_jaxs_meaning():
    weights = jnp.ones(3)
    f = barejax.jit(lambda x: x * weights)
    assert f(np.ones(3)).dtype == np.float32
    assert "`weights`, a JAX array" in f.lower(np.ones(3)).semantics.reason


@pytest.mark.parametrize(
    ("source", "observed", "most"),
    [
        (
            "@jit\ndef f(x):\n if not hasattr(p, 'last'): p.last = x[0]\n p.last += x[1]",
            "f(x), p.last",
            3,
        ),
        (
            "p.w = collections.deque([0.0] * 3, 3)\n"
            "@jit\ndef f(v):\n p.w.append(v + p.w[-1])\n return sum(p.w)",
            "f(2.0), list(p.w)",
            4,
        ),
        (
            "@jit\ndef f(x):\n p.whole = x * 2\n p.part = p.whole[1:]\n return p.whole[:2]",
            "(y := f(x), p.whole.fill(9), p.part)",
            2,
        ),
        (
            "p.b, p.i = np.zeros((3, 2)), 0\np.row = p.b[0]\n"
            "@jit\ndef f(v):\n p.row += v\n p.i = (p.i + 1) % 3\n p.row = p.b[p.i]",
            "f(1.0), p.b",
            5,
        ),
        (
            "p.n = 0\n@jit\ndef f(v):\n if v > 150: p.n = v\n else: p.n += 100",
            "f(np.uint8(3)), p.n",
            4,
        ),
    ],
    ids=["set on first use", "window", "views", "rotating row", "narrow on another path"],
)
def test_state_in_attributes(tmp_path, source, observed, most):
    follow(tmp_path, PLAIN + source, ["pass"] * 5, observed, most)


def test_an_outer_iterator_is_refused():
    tickets = iter(range(9))
    for call in (lambda: barejax.jit(lambda: next(tickets))(), lambda: barejax.jit(sum)(tickets)):
        with pytest.raises(barejax.Error, match="outlives the call"):
            call()
    assert next(tickets) == 0


def test_a_change_to_a_global_that_the_data_choose_is_refused(tmp_path):
    source = "L = [[0, 0], [0, 0]]\n@jit\ndef f(i, j):\n L[i][j] += 1"
    with pytest.raises(barejax.Error, match="may or may not be the same object"):
        load(source, barejax.jit, tmp_path, "a")["f"](1, 0)
