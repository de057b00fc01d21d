import collections
import enum
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import barejax

CLEAN = np.arange(12, dtype=np.float32).reshape(3, 4)
affine = barejax.jit(lambda x: 2 * x + 1, shapes="static", semantics="jax")
identity = barejax.jit(lambda x: x, shapes="static", semantics="jax")


def unaligned(array):
    copy = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    copy[...] = array
    return copy


def read_only(array):
    copy = array.copy()
    copy.flags.writeable = False
    return copy


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unpickled": lambda a: pickle.loads(pickle.dumps(a)),
    "wide": lambda a: a.astype(np.float64),
    "wide and swapped": lambda a: a.astype(">f8"),
    "subclass": lambda a: a.copy().view(np.recarray),
}
UNWRITABLE = {"read-only": read_only, "jax": jax.device_put}


@pytest.mark.parametrize("layout", [*LAYOUTS, *UNWRITABLE])
def test_any_layout_gives_the_clean_result(layout):
    odd = {**LAYOUTS, **UNWRITABLE}[layout](CLEAN)
    for _ in range(2):
        result = affine(odd)
        assert_array_equal(result, 2 * CLEAN + 1)
        assert result.dtype == np.float32
    assert_array_equal(odd, CLEAN)


def test_broadcast_empty_and_overlapping_arguments():
    assert_array_equal(affine(np.broadcast_to(CLEAN[0], (3, 4))), [2 * CLEAN[0] + 1] * 3)
    assert affine(np.zeros((0, 4))).shape == (0, 4)
    flat = CLEAN.ravel()
    assert_array_equal(barejax.jit(lambda a, b: a - b)(flat[1:], flat[:-1]), np.ones(11))


@pytest.mark.parametrize("x64", [False, True])
def test_types_are_those_of_jax(x64):
    class Level(enum.IntEnum):
        HIGH = 3

    values = [
        True,
        -3,
        2.5,
        1 - 2j,
        Level.HIGH,
        np.True_,
        np.int8(-4),
        np.uint64(7),
        np.longlong(5),
    ]
    values += [np.float16(0.5), np.float64(0.1), np.complex128(2j), jnp.bfloat16.dtype.type(1.5)]
    values += [np.arange(-150, 150), np.linspace(0, 1, 300), np.array([1, 2], np.uint64)]
    values += [np.array([True, False]), np.array([1j, 2]), np.ones(3, jnp.bfloat16), np.array(7)]
    with jax.enable_x64(x64):
        for _ in range(2):
            for value, got in zip(values, identity(values)):
                want = np.asarray(value).astype(
                    jax.dtypes.canonicalize_dtype(np.asarray(value).dtype)
                )
                assert type(got) is np.ndarray
                assert_array_equal(got, want, strict=True)


def test_any_byte_but_zero_is_true():
    mask = np.array([0, 1, 2, 255] * 20, np.uint8).view(bool)
    assert barejax.jit(lambda mask: mask.sum())(mask) == 60


def test_python_scalars_are_weakly_typed():
    scale = barejax.jit(lambda x, factor: x * factor)
    x = np.ones(3, np.float16)
    assert scale(x, 2.0).dtype == np.float16
    assert scale(x, np.float32(2)).dtype == np.float32
    assert scale(x, jax.device_put(2.0)).dtype == np.float16
    assert scale(x, jax.device_put(np.float32(2))).dtype == np.float32


def test_precision_is_read_at_each_call():
    third = barejax.jit(lambda x: x / 3, semantics="jax")
    always, never = (barejax.jit(lambda x: jnp.divide(x, 3), x64=x64) for x64 in (True, False))
    for x64 in (False, True, False, True):
        with jax.enable_x64(x64):
            assert third(1.0).dtype == (np.float64 if x64 else np.float32)
            assert always(1.0) == 1 / 3
            assert never(1.0).dtype == np.float32
    assert [f.cache_info().compiles for f in (third, always, never)] == [2, 1, 1]


def test_results_are_jax_arrays_when_an_argument_is():
    f = barejax.jit(lambda a, b: (a + b, a.astype(jnp.bfloat16)), x64=True)
    assert all(type(result) is np.ndarray for result in f(CLEAN, np.float64(1)))
    total, rounded = f(jax.device_put(CLEAN), np.float64(1))
    assert isinstance(total, jax.Array) and total.dtype == np.float64
    assert_array_equal(total, CLEAN + 1)
    assert_array_equal(np.asarray(identity(rounded)), CLEAN.astype(jnp.bfloat16), strict=True)


def test_keys_go_in_and_come_out():
    def draw(key):
        return jax.random.split(key, 3), jax.random.bits(key, (4,))

    f, key = barejax.jit(draw), jax.random.key(5)
    for partitionable in (True, False, True):
        with jax.threefry_partitionable(partitionable):
            (keys, bits), (want_keys, want_bits) = f(key), draw(key)
        assert keys.dtype == key.dtype
        assert_array_equal(jax.random.key_data(keys), jax.random.key_data(want_keys))
        assert_array_equal(bits, want_bits)
    assert_array_equal(jax.random.key_data(barejax.jit(jax.random.key)(5)), [0, 5])


def test_a_symbolic_number_of_keys():
    f = barejax.jit(lambda keys: keys[::-1], shapes=("n",))
    for count in (3, 1, 8):
        keys = jax.random.split(jax.random.key(0), count)
        assert_array_equal(jax.random.key_data(f(keys)), jax.random.key_data(keys)[::-1])


def test_pytrees_and_keywords():
    Pair = collections.namedtuple("Pair", "low high")

    @barejax.jit
    def f(params, x=1.0, *, shift):
        return {"pair": Pair(params["w"] * x, None), "list": [params["b"][1] + shift]}

    params = {"w": CLEAN, "b": (None, 3)}
    for x, result in [(1, f(params, shift=2)), (2, f(params, 2.0, shift=2))]:
        assert isinstance(result["pair"], Pair) and result["list"] == [5]
        assert_array_equal(result["pair"].low, x * CLEAN)
    assert barejax.jit(lambda: None)() is None
    assert barejax.jit(lambda: ())() == ()
    assert barejax.jit(lambda x: (x,))(2) == (2,)


def test_hundreds_of_arguments():
    leaves = [np.full(2, i, np.int32) for i in range(150)]
    assert_array_equal(barejax.jit(lambda *xs: xs[::-1])(*leaves), leaves[::-1])


def test_static_arguments_key_on_type_and_value():
    @barejax.jit(static_argnames="value")
    def f(x, value):
        return repr(value)

    values = [1, 1.0, True, (1,), (True,), 0.0, -0.0, float("nan")]
    for value in values + values[:-1] + [float("nan")]:
        assert f(0, value) == repr(value)
    assert sum(f.cache_info()[::2]) == len(values)
    with pytest.raises(barejax.Error, match=r"argument value.*not hashable"):
        f(0, value=[1])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [np.array([None])]}, r"argument x\['a'\]\[0\] has dtype object"),
        (np.zeros(2, np.longdouble), "argument x has dtype"),
        (np.ma.masked_array([1.0], [True]), "argument x is a masked array"),
        (2**31, "argument x holds 2147483648, which does not fit in int32"),
        (-(10**5000), "argument x holds a huge integer"),
        (np.int64(2**31), "argument x holds 2147483648"),
        (np.array([0, -(2**40)]), "argument x holds -1099511627776"),
        (np.array([2**32], np.uint64), "does not fit in uint32"),
    ],
    ids=range(8),
)
def test_a_bad_argument_is_named(value, message):
    for _ in range(2):
        with pytest.raises(barejax.Error, match=message):
            identity(value)


def test_a_ragged_list_is_named():
    with pytest.raises(barejax.Error, match="argument rows is a ragged list"):
        barejax.jit(lambda rows: jnp.asarray(rows).sum())([[1.0, 2.0], [3.0]])


@barejax.jit(semantics="jax")
def bump(x, y):
    x[1, 2] += y[0]
    return x.sum()


BUMPED = CLEAN + 100 * (CLEAN == 6)
HUNDRED = np.full(1, 100, np.float32)


@pytest.mark.parametrize("layout", ["clean", *LAYOUTS])
def test_assignments_reach_a_writable_array(layout):
    for _ in range(2):
        x = LAYOUTS.get(layout, np.copy)(CLEAN)
        assert bump(x, HUNDRED) == BUMPED.sum()
        assert_array_equal(x, BUMPED)


@pytest.mark.parametrize("layout", UNWRITABLE)
def test_assignments_never_reach_an_immutable_array(layout):
    x = UNWRITABLE[layout](CLEAN.copy())
    for _ in range(2):
        assert bump(x, HUNDRED) == BUMPED.sum()
    assert_array_equal(x, CLEAN)


def test_overlaps_that_cannot_be_followed_are_refused():
    x = CLEAN.copy()
    with pytest.raises(barejax.Error, match="x, which shares memory with argument y, but has"):
        bump(x, x.view(np.int32)[1, 2:3])
    with pytest.raises(barejax.Error, match="shares memory with itself"):
        bump(np.lib.stride_tricks.as_strided(x, (3, 4), (0, 4)), HUNDRED)
    assert bump(x, x[1, 2:3]) == CLEAN.sum() + 6
    interleaved = np.ones((3, 8), np.float32)
    bump(interleaved[:, ::2], interleaved[0, 1:2])
    assert interleaved.sum() == 25 and interleaved[1, 4] == 2


def test_a_container_that_is_no_pytree_is_followed_as_an_object():
    mixed, ring = {1: np.ones(2), "scale": 3.0}, [np.ones(2)]
    ring.append(ring)

    def fn(table, items):
        return table[1] * table["scale"] + items[1][1][0]

    compiled = barejax.jit(fn)
    for _ in range(3):
        np.testing.assert_array_equal(compiled(mixed, ring), fn(mixed, ring))
        mixed["scale"] += 1
        ring[0] += 1


def test_containers_that_are_nested_too_deeply():
    nest = (1.0,)
    for _ in range(5000):
        nest = (nest,)
    for call in (lambda: barejax.jit(lambda x: 1)(nest), barejax.jit(lambda: len(nest))):
        with pytest.raises(barejax.Error, match="nested too deeply"):
            call()


def test_an_object_is_not_asked_for_what_the_function_does_not_read():
    class Record:
        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            return {"gain": 2.0}[name]

    assert barejax.jit(lambda x, record: x * record.gain)(1.5, Record()) == 3


@pytest.mark.parametrize(
    "make",
    [
        lambda: barejax.jit(abs, semantics=np.arange(2)),
        lambda: barejax.jit(abs, static_argnames=np.array(1)),
        lambda: barejax.grad(abs, argnums=(0, 0)),
        lambda: barejax.grad(abs, thread=1),
        lambda: barejax.njit(abs, locals=["x"]),
        lambda: barejax.unpickle("3", "jit", {}),
    ],
)
def test_an_option_of_the_wrong_kind(make):
    with pytest.raises(barejax.Error):
        make()
