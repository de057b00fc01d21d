"""The C that ships with the package: the .npy reader and writer, and the print hook."""

import ctypes
import io
import itertools
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from export import tools

import barejax.exporter

SOURCES = Path(barejax.exporter.__file__).parent / "c"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


class Dtype(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_char), ("size", ctypes.c_size_t))


class Array(ctypes.Structure):
    _fields_ = (
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * 64),
        ("count", ctypes.c_size_t),
        ("data", ctypes.c_void_p),
    )


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("c") / "library.so"
    sources = [SOURCES / "npy.c", SOURCES / "print.c"]
    tools.run(tools.program("cc"), *STRICT, "-O1", "-shared", "-fPIC", *sources, "-o", path)
    library = ctypes.CDLL(str(path))
    library.npy_parse.restype = library.number_parse.restype = ctypes.c_char_p
    library.open_memstream.restype = ctypes.c_void_p
    return library


def _dtype(dtype):
    dtype = np.dtype(dtype)
    return Dtype(b"B" if dtype.name == "bfloat16" else dtype.kind.encode(), dtype.itemsize)


def read(library, source, dtype):
    """The array from a file's bytes or a number's text, or else the complaint."""
    array = Array()
    if isinstance(source, str):
        problem = library.number_parse(source.encode(), _dtype(dtype), ctypes.byref(array))
    else:
        length = ctypes.c_size_t(len(source))
        problem = library.npy_parse(source, length, _dtype(dtype), ctypes.byref(array))
    if problem:
        return problem.decode()
    data = ctypes.string_at(array.data, array.count * np.dtype(dtype).itemsize)
    return np.frombuffer(data, dtype).reshape(array.shape[: array.rank])


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def written(library, write):
    """What `write` puts into the `FILE *` that it is given."""
    data, size = ctypes.c_void_p(), ctypes.c_size_t()
    file = ctypes.c_void_p(library.open_memstream(ctypes.byref(data), ctypes.byref(size)))
    write(file)
    library.fclose(file)
    return ctypes.string_at(data, size.value)


@pytest.mark.parametrize("shape", [(), (5,), (2, 3, 4), (3, 0, 2), (1, 4, 1)])
def test_every_layout_and_dtype_is_read(library, shape):
    values = np.random.default_rng(0).integers(0, 100, shape)
    forms = itertools.product([*DTYPES, "g", "G"], "<>", "CF", [(1, 0), (2, 0), (3, 0)])
    for dtype, byte_order, order, version in forms:
        array = np.array(values, np.dtype(dtype).newbyteorder(byte_order), order=order)
        for wanted in DTYPES[dtype != "?" :]:
            actual = read(library, saved(array, version), wanted)
            expected = (array if "c" in wanted else array.real).astype(wanted)
            assert actual.shape == shape and (actual == expected).all()


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_16_bit_floats_round_as_numpy_does(library, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        exact = np.sort(every[np.isfinite(every)].astype(np.float64))
    ties = ((exact[1:] + exact[:-1]) / 2).astype(np.float32)
    near = [np.nextafter(ties, np.float32(limit)) for limit in (-np.inf, np.inf)]
    values = np.concatenate([exact, ties, *near, [np.inf, -np.inf, 1e-300]])
    actual = read(library, saved(values), dtype)
    np.testing.assert_array_equal(actual.view(np.uint16), values.astype(dtype).view(np.uint16))
    assert np.isnan(read(library, "nan", dtype))
    if dtype is np.float16:
        np.testing.assert_array_equal(read(library, saved(every), "f4"), every.astype("f4"))
    else:
        assert read(library, saved(every), dtype).tobytes() == every.tobytes()


@pytest.mark.parametrize(
    ("text", "dtype", "expected"),
    [
        ("-128", "i1", -128),
        ("18446744073709551615", "u8", 2**64 - 1),
        ("-9223372036854775808", "i8", -(2**63)),
        ("1152921573326323713", "f4", 2.0**60 + 2.0**37),  # Just above a tie.
        ("3.0", "i4", 3),
        ("1e3", "u2", 1000),
        ("-0", "u1", 0),
        ("True", "?", True),
        ("-inf", "f4", -np.inf),
        ("1e-999", "f8", 0),
        ("1.5-2j", "c8", 1.5 - 2j),
        ("3j", "c16", 3j),
        ("128", "i1", "out of range"),
        ("-1", "u4", "out of range"),
        ("2", "?", "out of range"),
        ("18446744073709551616", "u8", "out of range"),
        ("-9223372036854775809", "i8", "out of range"),
        ("1e39", "f4", "out of range"),
        ("1e999", "f8", "out of range"),
        ("2.5", "i4", "not a whole number"),
        ("nan", "i4", "not a whole number"),
        ("1+1j", "f4", "imaginary"),
        *((text, "f4", "not a number") for text in ("", "-", "1.2.3", "1x", "1+2", "1,5")),
    ],
)
def test_a_number_is_taken_only_if_it_fits(library, text, dtype, expected):
    actual = read(library, text, dtype)
    assert expected in actual if isinstance(expected, str) else actual == expected


def test_bad_files_are_refused(library):
    whole = saved(np.ones((2, 3), np.float32))
    assert {read(library, whole[:k], "f4") for k in range(len(whole))} == {"the file is truncated"}
    assert "not a .npy" in read(library, b"PK\3\4" + whole, "f4")
    assert "version" in read(library, whole[:6] + b"\4" + whole[7:], "f4")
    assert "too large" in read(
        library, whole.replace(b"(2, 3), }" + b" " * 18, b"(2, %d), }" % 2**62), "f4"
    )
    assert "damaged" in read(library, whole.replace(b"(2, 3)", b"(2,-3)"), "f4")
    for array in (
        ["a"],
        np.zeros(1, "f4,f4"),
        np.array([None]),
        np.zeros(1, "M8[s]"),
        np.zeros(1, "V2"),
    ):
        assert "not a numeric" in read(library, saved(array), "f4")


@pytest.mark.parametrize("shape", [(), (3,), (0, 2), (1,) * 40])
def test_numpy_reads_what_is_written(library, shape):
    for dtype in (*DTYPES, jnp.bfloat16):
        values = np.full(shape, 3, dtype)
        array = Array(len(shape), (ctypes.c_int64 * 64)(*shape), values.size, values.ctypes.data)
        data = written(
            library, lambda file: library.npy_write(file, _dtype(dtype), ctypes.byref(array))
        )
        expected = values.astype(np.float32) if dtype is jnp.bfloat16 else values
        np.testing.assert_array_equal(np.load(io.BytesIO(data)), expected, strict=True)


@pytest.mark.parametrize("rounds", [5_000, pytest.param(500_000, marks=pytest.mark.sweep)])
def test_fuzzing_the_reader_under_sanitizers(tmp_path, rounds):
    fuzzer = tmp_path / "fuzz"
    flags = [
        "-O1",
        "-g",
        "-fsanitize=address,undefined,float-cast-overflow",
        "-fno-sanitize-recover=all",
    ]
    sources = [Path(__file__).with_name("npy_fuzz.c"), SOURCES / "npy.c"]
    tools.run(tools.program("cc"), *flags, "-I", SOURCES, *sources, "-o", fuzzer)
    shapes, versions = (
        itertools.cycle([(), (4,), (2, 3), (2, 0, 3), (2, 1, 2)]),
        itertools.cycle([1, 2, 3]),
    )
    for k, (dtype, order) in enumerate(itertools.product([*DTYPES, "g", "G", ">f4", ">c8"], "CF")):
        array = np.ones(next(shapes), dtype, order)
        (tmp_path / f"{k}.npy").write_bytes(saved(array, (next(versions), 0)))
    accepted, refused = map(int, tools.run(fuzzer, rounds, *sorted(tmp_path.glob("*.npy"))).split())
    assert accepted > rounds and refused > rounds


def printed(library, value, spec=""):
    value = np.asarray(value)
    name = "bool" if value.dtype == bool else f"{value.dtype.kind}{8 * value.itemsize}"
    shape = (ctypes.c_int64 * value.ndim)(*value.shape)
    pieces = spec.encode(), name.encode(), value.ndim, shape, value.tobytes()
    return written(library, lambda file: library.barejax_print_stdio(file, *pieces)).decode()


def test_the_print_hook_formats_as_python_does(library):
    rng = np.random.default_rng(1)
    floats = [0.0, -0.0, 0.1, 2.5, 100.0, 1e15, 1e16, 1e-4, 1e-5, 1e308, 5e-324, np.inf, np.nan]
    floats += (rng.standard_normal(100) * 10.0 ** rng.integers(-20, 20, 100)).tolist()
    specs = [
        "",
        ".3f",
        "+.2e",
        "10.4g",
        "<12",
        "é^15.1f",
        "08.2f",
        ".1%",
        ",.2f",
        ".3",
        "z.1f",
        "E",
    ]
    for value, spec in itertools.product(floats, specs):
        assert printed(library, value, spec) == format(value, spec), spec
    specs = ["", "d", "5", "<5d", "+05d", "#x", "#010b", "X", "o", ",", "_x", " d", ".2f", "*=9"]
    for value, spec in itertools.product([0, 7, -42, 1234567, 2**63 - 1, -(2**63)], specs):
        assert printed(library, value, spec) == format(value, spec), spec
    for value, spec in itertools.product([1 + 2j, -1.5j, 2j, 1e20 - 0.5j], ["", ".2f", "20"]):
        assert printed(library, value, spec) == format(value, spec), spec
    for value in [*rng.standard_normal(100).astype("f4"), *rng.standard_normal(100).astype("f2")]:
        assert printed(library, value) == str(value)
    for value in (True, np.ones((2, 2, 3), int), np.arange(3), np.zeros((2, 0))):
        assert printed(library, value) == str(value)
