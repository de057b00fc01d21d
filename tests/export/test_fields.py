"""Each field of exported state is one place with one type, or the export is refused."""

import re
import textwrap

import numpy as np
import pytest
from export.c_programs import declared, fields, shown

import barejax

PRELUDE = """
import collections, dataclasses, enum, functools, itertools, types
import jax, jax.numpy as jnp, numpy as np
X, s, t = 1.0, types.SimpleNamespace(), types.SimpleNamespace()
"""
CALLS = 24


def loaded(folder, name, source):
    """The example `X`, and the functions `f`, `g` and `h` that `source` has."""
    (path := folder / f"{name}.py").write_text(PRELUDE + textwrap.dedent(source))
    exec(compile(path.read_text(), str(path), "exec"), names := {"__name__": name})
    return names["X"], {key: names[key] for key in "fgh" if key in names}


def exported(folder, name, source):
    x, functions = loaded(folder, name, source)
    barejax.export({key: (fn, x) for key, fn in functions.items()}, name=name, out=folder)
    return x, functions


def compare(folder, sources):
    lines, expected, rng = [], [], np.random.default_rng(0)
    for name, source in sources.items():
        x, functions = exported(folder, name, source)
        has_state = f"{name}_state" in (folder / f"{name}.h").read_text()
        lines.append(f"{{ {name}_state s; {name}_init(&s);" if has_state else "{")
        for key, number in zip(rng.choice(list(functions), CALLS), rng.integers(-9, 10, CALLS)):
            kind = declared(folder, name, f"{name}_{key}").split()[-2]
            call = f"{name}_{key}({'&s, ' * has_state}{number}, &y, ROOM)"
            lines.append(f"{{ {kind} y; OK({call}); SHOW(y); }}")
            expected.append(float(functions[key](type(x)(number))))
        lines.append("}")
    got = shown(folder, "\n".join(lines)).reshape(-1, CALLS)
    for name, own, wanted in zip(sources, got, np.reshape(expected, (-1, CALLS))):
        np.testing.assert_allclose(own, wanted, 1e-5, 1e-5, err_msg=name)


TWO_INSTANCES = """
    START = {0}
    class K:
        def __init__(self): self.v = START
        def step(self, x): self.v = {1}; return self.v[0]
    f, g = K().step, K().step"""
RESET = """
    @dataclasses.dataclass(frozen=True)
    class V: a: float = 0.5
    s.v = START = {0}
    def f(x): s.v = {1}; return {2}
    def g(x): s.v = START; return x"""
PID = """
    X, s.i, s.last, s.before = np.float32(0), 0.0, 0.0, 0.0
    def f(x):
        s.i += x
        if s.i > {0}: s.i = {0}
        slope, s.before, s.last = x - s.before, s.last, x
        return 0.3 * s.i + slope
    def g(x): s.i = 0.0; return x"""

RIGHT = {
    "instances": TWO_INSTANCES.format("np.zeros(2)", "self.v + x"),
    "reset": RESET.format("np.eye(2)", "s.v + x", "s.v[0, 0]"),
    "view": """
        s.v = np.arange(6.0).reshape(2, 3).T
        def f(x): s.v += x; s.v.ravel()[1] = 7; return s.v.sum()""",
    "pid": PID.format(4.0),
    "count": """
        X, s.t = np.float32(0), 2.0**24
        def f(x):
            if x > 100: s.t = x
            return x
        def g(x): s.t += 1; return s.t - 2.0**24""",
}
MORE = {
    "tuples": TWO_INSTANCES.format("0.0, 1.0", "self.v[1], self.v[0] + x"),
    "lists": TWO_INSTANCES.format("[0.0, 1.0]", "[self.v[1], self.v[0] + x]"),
    "shared_array": TWO_INSTANCES.format("np.zeros(2)", "np.add(self.v, x, out=self.v)"),
    "shared_list": """
        s.v = t.v = [0.0] * 40
        def f(x): s.v[3] += x; return s.v[3]
        def g(x): t.v[3] -= 2 * x; return t.v[3]""",
    "reset_record": RESET.format("V()", "V(s.v.a + x)", "s.v.a"),
    "reset_list": RESET.format("[0.0, 1.0]", "[s.v[1], s.v[0] + x]", "s.v[0]"),
    "reset_tuple": RESET.format("np.ones(2), 1.0", "s.v[0] + x, s.v[1] + 1", "s.v[0] @ s.v[0]"),
    "reset_dict": RESET.format("{'a': 1.0}", "{'a': s.v['a'] + x}", "s.v['a']"),
    "latch": """
        s.v = s.saved = np.zeros(2)
        def f(x): s.v = s.v + x; return s.saved[0]
        def g(x): s.saved = s.v; return x""",
    "init_again": """
        class C:
            n = 2
            def __init__(self): self.b = np.linspace(0, 1, 3)
            def add(self, x): self.b[0] += x; self.n += 1; return self.b.sum() + self.n
            def reset(self, x): self.__init__(); return x
        f, g = (c := C()).add, c.reset""",
    "inexact_clamp": PID.format(0.7),
    "peak": """
        X, s.peak = np.int16(0), 0
        def f(x):
            if x > s.peak: s.peak = x
            return s.peak""",
    "without_axes": """
        s.a = np.array(0.0)
        def f(x): b = np.asarray(s.a).T; b += x; return s.a * 1
        def g(x): np.clip(s.a, -2, 2, out=s.a); return s.a * 1
        def h(x): np.copyto(s.a, x); return s.a[None][0]""",
    "sorted_keys": """
        X, s.d = np.float32(0), {"w": np.float32(1), "b": np.float32(2)}
        def f(x): s.d = jax.tree.map(lambda v: jnp.sin(v + x), s.d); return s.d["w"] - 2 * s.d["b"]
        def g(x): s.d = {"w": jnp.cos(x), "b": x}; return x""",
    "cached_constants": """
        class C:
            a = functools.cached_property(lambda self: jnp.ones(2))
            b = functools.cached_property(lambda self: np.ones(2, np.float32))
        X, c = np.float32(0), C()
        def f(x): return (c.a * x + c.b).sum()""",
}


@pytest.mark.usefixtures("either_kind")
def test_fields_match_python(tmp_path):
    compare(tmp_path, RIGHT)
    assert fields(tmp_path, "pid") == ["float before", "float i", "float last"]


@pytest.mark.sweep
@pytest.mark.parametrize("name", MORE)
@pytest.mark.usefixtures("either_kind")
def test_more_fields_match_python(tmp_path, name):
    compare(tmp_path, {name: MORE[name]})


NARROW = "X, s.v = np.int16(0), {}\ndef f(x):\n if x > 100: s.v = x\n {}"
JAX = "X = np.float32(0)\n"
REFUSED = [
    (NARROW.format(0, "s.v += 1000"), "one type"),
    (NARROW.format(1000, "return s.v * 100"), "one type"),
    (NARROW.format(0, "return s.v * 40000"), "one type"),
    ("s.v = 0\ndef f(x): y = isinstance(s.v, int); s.v = x; return y", "one type"),
    ("s.v = np.array([0, 1])\ndef f(x): s.v[0] = x; s.v = s.v / 2", "one type"),
    ("s.v = np.zeros(2, bool)\ndef f(x): s.v = ~s.v + np.array([x > 0, 1])", "one type"),
    ("s.v = t.v = np.ones(2)\ndef f(x): s.v = s.v + x\ndef g(x): t.v += x", "also reached as"),
    ("s.v, t.v = [0.0], [1.0]\ndef f(x): s.v = t.v\ndef g(x): s.v[0] += x", "another name"),
    ("s.v = t.v = np.ones(2)\ndef f(x): a = s.v is t.v; s.v = s.v + x; return a", "asks whether"),
    ("s.a = np.array(0.0)\ndef f(x): v = s.a[None]; s.a += x; return v[0]", "without axes"),
    ("d = dict(a=1, b=2)\ndef f(x): k = next(iter(d)); d[k] = d.pop(k); return d[k]", "order"),
    ("def f(x): s.n = getattr(s, 'n', 0) + 1; return s.n", "exists"),
    (JAX + "d = set()\ndef f(x): n = len(d); d.add(1); return jnp.sin(x) * n", "length"),
    (JAX + "d = []\ndef f(x): d.append(1); return jnp.sin(x) * (len(d) > 5)", "length"),
    (JAX + "d = itertools.cycle([1, 2])\ndef f(x): return jnp.sin(x) * next(d)", "iterator"),
    ("M = enum.Enum('M', 'A B')\ns.m = M.A\ndef f(x):\n if x > 0: s.m = M.B", "`.value`"),
    (
        "class C:\n t, g = 1.0, functools.cached_property(lambda c: c.t * 2)\n"
        "c = C()\ndef f(x): c.t += x; return c.g",
        "cached property",
    ),
]


@pytest.mark.parametrize(("source", "words"), REFUSED)
def test_what_would_differ_is_refused_at_its_line(tmp_path, source, words):
    with pytest.raises(barejax.Error, match=re.escape(words)) as caught:
        exported(tmp_path, "bad", source)
    assert "bad.py:" in str(caught.value)


def test_caches_and_scratch_keys_are_no_state(tmp_path):
    source = """
        cache = {}
        def f(d, x):
            if "w" not in cache: cache["w"] = np.ones(3, np.float32)
            d["t"] = jnp.sin(x)
            return jnp.dot(d["t"] + d["a"], cache["w"])
        def g(d, x):
            before, d["t"] = d.get("t", 0), jnp.sin(x)
            return before + d["t"]
        def h(d, x): d["t"] = jnp.sin(x)"""
    functions, x = loaded(tmp_path, "lazy", source)[1], np.zeros(3, np.float32)
    barejax.export(functions["f"], given := {"a": x}, x, name="f", out=tmp_path, kind="mlir")
    assert declared(tmp_path, "f") == "const float *d_a, const float *x, float *out0"
    assert list(given) == ["a"]
    for key in "gh":
        with pytest.raises(barejax.Error, match="exists"):
            barejax.export(functions[key], given, x, name="f", out=tmp_path, kind="mlir")


def test_a_callable_object_is_self(tmp_path):
    class Sum:
        total = 0.0

        def __call__(self, x):
            self.total += x

    barejax.export(Sum(), 1.0, name="f", out=tmp_path)
    assert fields(tmp_path, "f") == ["double total"]
