"""What a program should give: by plain Python and NumPy, eager JAX and finite differences."""

import ast
import copy
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np

MAX_LINES = 200_000  # Shrinking can remove what made a loop end.
DIFFERENTIATED = (0, 1)


def namespace(source, filename="<random program>"):
    names = {"__name__": "random_program"}
    exec(compile(source, filename, "exec"), names)
    return names


def define(source, filename="<random program>", **replaced):
    names = namespace(source, filename)
    names.update(replaced)
    return names["program"]


def call(function, arguments):
    """The result, or none if the program stops itself, and the arguments as the call left them."""
    arguments = copy.deepcopy(arguments)
    try:
        return function(*arguments), arguments
    except ValueError as error:
        if str(error) != "stop":
            raise
        return (), arguments


def plain_python(source, arguments):
    """Runs on NumPy alone, whose arrays can be written. Any warning is an error."""
    function = define(source, jnp=np)
    lines = iter(range(MAX_LINES))

    def count_line(frame, event, _):
        if next(lines, None) is None:
            raise TimeoutError("the program does not end")
        return count_line if frame.f_code.co_filename == "<random program>" else None

    previous = sys.gettrace()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        sys.settrace(count_line)
        try:
            return call(function, arguments)
        finally:
            sys.settrace(previous)


def outcome(function, arguments):
    """The results or the name of an exception of NumPy's, and the arguments afterwards."""
    arguments = copy.deepcopy(arguments)
    try:
        return function(*arguments), arguments
    except (IndexError, OverflowError) as error:
        return type(error).__name__, arguments


def plain_numpy(source, arguments):
    with np.errstate(all="raise", over="ignore"):
        return outcome(define(source), arguments)


def _widened(arguments):
    wide = {np.dtype(np.float32): np.float64, np.dtype(np.complex64): np.complex128}
    return [x.astype(wide.get(x.dtype, x.dtype)) if np.ndim(x) else x for x in arguments]


def is_exact(source, inputs, may_fail=False):
    """Whether NumPy runs the program, and leaves floats so small that no order of sums rounds."""
    for arguments in inputs:
        try:
            results, after = plain_numpy(source, arguments)
        except Exception:
            return False
        if isinstance(results, str) and not may_fail:
            return False
        leaves = [x for x in jax.tree.leaves((results, after)) if not isinstance(x, str)]
        if arguments[0].dtype.kind == "f":
            if not all(np.all(np.abs(x) < 2**20) for x in leaves):
                return False
            # Larger values may have come and gone, and then another width rounds otherwise.
            other = np.float32 if arguments[0].dtype == np.float64 else np.float64
            twin = plain_numpy(source, [x.astype(other) if np.ndim(x) else x for x in arguments])
            others = [x for x in jax.tree.leaves(twin) if not isinstance(x, str)]
            if len(others) != len(leaves) or not all(map(np.array_equal, leaves, others)):
                return False
    return True


def eager_jax(source, arguments):
    with jax.enable_x64(), jax.disable_jit():
        return jax.tree.map(np.asarray, define(source)(*map(jnp.asarray, arguments)))


def rounding(source, arguments, results):
    """The relative error to allow a JAX program: none, unless slopes are large or fractions."""
    dtype = arguments[0].dtype
    if "grad(" not in source and "jvp(" not in source:
        return 0.0
    if all(np.all((x == np.round(x)) & (np.abs(x) < 2**20)) for x in results):
        wide = eager_jax(source, _widened(arguments))
        if all(map(np.array_equal, results, wide)):
            return 0.0
    return 200 * np.finfo(dtype).eps


def finite_differences(source, arguments, step=1e-6):
    function = define(source, jnp=np)
    x, data, *rest = arguments
    point = np.array([x, *data])

    def at(moved):
        return function(moved[0], moved[1:], *rest)

    slopes = [
        (at(point + move) - at(point - move)) / (2 * step) for move in step * np.eye(len(point))
    ]
    return slopes[0], np.array(slopes[1:])


class _Functional(ast.NodeTransformer):
    """Respells each write to `buffer`, the one array that a smooth program writes, with `.at`."""

    def visit_Assign(self, node):
        target = node.targets[0]
        if isinstance(target, ast.Tuple) and all(map(self._is_item, target.elts)):
            values = f"_values = {ast.unparse(node.value)}"
            writes = [self._write(t, "set", f"_values[{i}]") for i, t in enumerate(target.elts)]
            return [ast.parse(values).body[0], *writes]
        return (
            self._write(target, "set", ast.unparse(node.value)) if self._is_item(target) else node
        )

    def visit_AugAssign(self, node):
        method = "add" if isinstance(node.op, ast.Add) else "subtract"
        is_item = self._is_item(node.target)
        return self._write(node.target, method, ast.unparse(node.value)) if is_item else node

    def _is_item(self, target):
        return isinstance(target, ast.Subscript) and ast.unparse(target.value) == "buffer"

    def _write(self, target, method, value):
        return ast.parse(f"buffer = buffer.at[{ast.unparse(target.slice)}].{method}({value})").body[
            0
        ]


def eager_gradient(source, arguments):
    function = define(ast.unparse(_Functional().visit(ast.parse(source))), np=jnp)
    with jax.enable_x64():
        return jax.grad(function, DIFFERENTIATED)(*arguments)
