"""Compares compiled programs with their oracles."""

import copy
import itertools
import re
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
from export import bochs
from random_programs import oracles, settings
from whole_arrays import bulk_work_in_loops

import barejax
from barejax.core.errors import CompileError

CANNOT_UNROLL = "a loop is too long to unroll, and cannot stay a loop: "  # Then the reason.
REFUSED = "refused"
_QUICK = {"xla_backend_optimization_level": 0}


@dataclass(frozen=True)
class Failure:
    kind: str  # Stays the same while a program shrinks.
    detail: str

    def __str__(self):
        return f"{self.kind}\n{self.detail}"

    @property
    def is_refusal(self):
        """A `barejax.Error` with the user's line is a gap, and not a fault."""
        return self.kind.startswith(REFUSED)


class Unchecked(Exception):
    """The oracle, or the emulator, does not run the program."""


def agree(actual, expected, tolerance):
    """By value: a variable that may widen to a float is one on every path."""
    actual, expected = jax.tree.leaves(actual), jax.tree.leaves(expected)
    return len(actual) == len(expected) and all(
        np.shape(a) == np.shape(e)
        and np.allclose(np.float64(a), np.float64(e), rtol=tolerance, atol=tolerance)
        for a, e in zip(actual, expected)
    )


def are_equal(actual, expected, slack=0.0):
    """Exactly, and arrays in type too. With `slack`, up to that share of the largest item."""

    def is_equal(a, e):
        if np.shape(a) != np.shape(e) or (np.ndim(e) and a.dtype != e.dtype):
            return False
        if not slack:
            return np.array_equal(a, e, equal_nan=True)
        return np.allclose(a, e, 0, slack * (1 + np.max(np.abs(e))), equal_nan=True)

    actual, expected = jax.tree.leaves(actual), jax.tree.leaves(expected)
    return len(actual) == len(expected) and all(map(is_equal, actual, expected))


def check(program, setting):
    """The first failure, or None."""
    compare = {"python": _PythonCheck, "numpy": _NumpyCheck, "xla": _XlaCheck}[program.oracle]
    try:
        checker = compare(program, setting)
    except Exception as error:
        raise Unchecked(f"{type(error).__name__}: {error}") from None
    with tempfile.TemporaryDirectory() as folder, settings.applied(setting, not program.may_copy):
        # Each text gets a file of its own, so that no cache of source lines can go stale.
        path = Path(folder, "program.py")
        path.write_text(checker.source)
        function = oracles.define(checker.source, str(path), grad=barejax.grad)
        try:
            failure = checker.run(function, Path(folder))
        except Exception as error:
            failure = _raised(error, program)
        is_on_bochs = failure and Path(folder, "bochsrc").exists()
        if is_on_bochs and (instruction := bochs.mishandled_instruction(Path(folder))):
            raise Unchecked(f"{failure.kind}, which may come of how Bochs runs `{instruction}`")
        return failure


def _raised(error, program):
    reason = getattr(error, "cause", str(error))
    if program.refusal and reason.removeprefix(CANNOT_UNROLL).startswith(program.refusal):
        return None
    is_refusal = isinstance(error, CompileError) and error.location is not None
    cause = re.sub(r"\d+", "N", re.sub(r"'.*'|`\w\d*`", "_", reason.partition("\n")[0]))
    kind = f"{REFUSED if is_refusal else type(error).__name__} ({cause[:70]})"
    return Failure(kind, str(error) if is_refusal else traceback.format_exc(limit=-8))


def _difference(kind, arguments, actual, expected):
    shown = [f"{x.dtype}{list(x.shape)}" if np.size(x) > 20 else repr(x) for x in arguments]
    lines = [f"arguments {', '.join(shown)}"]
    pairs = itertools.zip_longest(jax.tree.leaves(actual), jax.tree.leaves(expected))
    for number, (a, e) in enumerate(pairs):
        if np.shape(a) == np.shape(e) != () and len(wrong := np.argwhere(a != e)):
            at = tuple(wrong[:8].T)
            lines.append(f"leaf {number}, {len(wrong)} items, from {wrong[:8].tolist()}")
            lines.append(f"  expected {e[at]}\n  actual   {a[at]}")
        elif isinstance(a, str) or isinstance(e, str) or not are_equal(a, e):
            lines.append(f"leaf {number}\n  expected {e!r:.300}\n  actual   {a!r:.300}")
    return Failure(kind, "\n".join(lines))


class _PythonCheck:
    """Programs of Python's control flow, against CPython, and their gradients against eager JAX."""

    def __init__(self, program, setting):
        self.program, self.setting, self.source = program, setting, program.source
        values = [(each, oracles.plain_python(program.source, each)) for each in program.inputs]
        gradients = smooth_points(program) if program.smooth else []
        self.tolerances = 1e-8 if program.smooth else 1e-12, 1e-7
        if program.smooth:
            values = [pair for pair in values if any(pair[0] is point for point, _ in gradients)]
        if setting.meaning == "default":
            self.source = self.source.replace("import jax.numpy as jnp\n", "").replace(
                "jnp.", "np."
            )
        elif setting.meaning == "jax32":
            values = [pair for pair in values if _holds_in_32_bits(self.source, *pair)]
            gradients = [pair for pair in gradients if any(pair[0] is point for point, _ in values)]
            values, gradients = ([(_narrowed(x), y) for x, y in xs] for xs in (values, gradients))
            self.tolerances = 1e-4, 1e-3
        self.values, self.gradients = values, gradients

    def _run_exported(self, function, folder):
        exported = settings.Exported(function, self.program, self.setting, folder)
        for arguments, expected in (x for x in self.values if jax.tree.leaves(x[1][0])):
            results, after = exported.call(copy.deepcopy(arguments), expected[0])
            if isinstance(results, str) or not agree(
                (results, after), expected, self.tolerances[0]
            ):
                return _difference("wrong value", arguments, (results, after), expected)
        return None

    def run(self, function, folder):
        if self.setting.is_exported:
            return self._run_exported(function, folder)
        program = self.program
        compiled = barejax.jit(function, **settings.options(program, self.setting))
        for arguments, expected in self.values:
            if not agree(actual := oracles.call(compiled, arguments), expected, self.tolerances[0]):
                return _difference("wrong value", arguments, actual, expected)
        if program.sparse and (bulk := bulk_work_in_loops(compiled.lower(*program.inputs[0]))):
            return Failure("a loop copies", "\n".join(bulk))
        gradient = self.gradients and barejax.grad(compiled, argnums=oracles.DIFFERENTIATED)
        for arguments, expected in self.gradients:
            actual, _ = oracles.call(gradient, arguments)
            if not agree(actual, expected, self.tolerances[1]):
                return _difference("wrong gradient", arguments, actual, expected)
        return None


def _narrowed(arguments):
    return tuple(
        x.astype(np.float32) if getattr(x, "dtype", None) == np.float64 else x for x in arguments
    )


def _holds_in_32_bits(source, arguments, expected):
    """Whether rounding leaves the program on the same path, and near the same answer."""
    first, *rest = _narrowed(arguments)
    first = np.float32(first) if type(first) is float else first
    try:
        return agree(oracles.plain_python(source, (first, *rest)), expected, 1e-6)
    except (ArithmeticError, RuntimeWarning, TimeoutError):
        return False


def smooth_points(program):
    """The inputs at which finite differences confirm eager `jax.grad`, with that gradient.

    They disagree beside a branch's threshold, and where a program magnifies rounding errors.
    """
    points = [(each, oracles.eager_gradient(program.source, each)) for each in program.inputs]
    return [
        (arguments, gradient)
        for arguments, gradient in points
        if agree(oracles.finite_differences(program.source, arguments), gradient, 1e-5)
    ]


class _ArrayCheck:
    """Programs on small integers. An outcome is the results or an exception, and the arguments."""

    def __init__(self, program, setting):
        self.program, self.setting, self.source = program, setting, program.source
        self.expected = [self.oracle(arguments) for arguments in program.inputs]

    def run(self, function, folder):
        program, setting = self.program, self.setting
        if setting.is_exported:
            exported = settings.Exported(function, program, setting, folder)
        else:
            compiled = barejax.jit(function, **settings.options(program, setting))
        for arguments, expected in zip(program.inputs, self.expected):
            if not setting.is_exported:
                actual = oracles.outcome(compiled, arguments)
            elif isinstance(expected[0], str):
                continue  # A C caller needs the results' types, and is told nothing of arguments.
            else:
                actual = exported.call(copy.deepcopy(arguments), expected[0])
            if not self.is_right(arguments, actual, expected):
                return _difference("wrong value", arguments, actual, expected)
        return None

    def is_right(self, arguments, actual, expected):
        if isinstance(expected[0], str) or isinstance(actual[0], str):
            return str(actual[0]) == str(expected[0]) and are_equal(actual[1], expected[1])
        return are_equal(actual, expected)


class _NumpyCheck(_ArrayCheck):
    def oracle(self, arguments):
        assert oracles.is_exact(self.source, [arguments], may_fail=True)
        return oracles.plain_numpy(self.source, arguments)


class _XlaCheck(_ArrayCheck):
    def __init__(self, program, setting):
        self.jitted = jax.jit(oracles.define(program.source), compiler_options=_QUICK)
        super().__init__(program, setting)

    def oracle(self, arguments):
        with jax.enable_x64():
            return jax.tree.map(np.asarray, self.jitted(*arguments)), arguments

    def is_right(self, arguments, actual, expected):
        if super().is_right(arguments, actual, expected):
            return True
        if isinstance(actual[0], str):
            return False

        def is_near(results):
            slack = oracles.rounding(self.source, arguments, results)
            return are_equal(actual, (results, arguments), slack)

        # XLA fuses some overlapping updates wrongly, so JAX's single operations have the last word.
        return is_near(expected[0]) or is_near(oracles.eager_jax(self.source, arguments))
