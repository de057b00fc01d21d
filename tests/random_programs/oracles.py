"""What a program should give: by plain Python, by eager `jax.grad` and by finite differences."""

import ast
import copy
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np

MAX_LINES = 200_000  # Shrinking can remove what made a loop end.
DIFFERENTIATED = (0, 1)


def define(source, filename="<random program>", **modules):
    namespace = {"__name__": "random_program"}
    exec(compile(source, filename, "exec"), namespace)
    namespace.update(modules)
    return namespace["program"]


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
