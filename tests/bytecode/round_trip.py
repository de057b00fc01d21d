"""Runs a function and its decompiled twin side by side."""

import ast
import types

from barejax.capture.convert.bytecode import decompile


def define(source, namespace=None):
    """The function `f` of `source`, which like one typed at the prompt has no file."""
    namespace = dict(namespace or {})
    exec(compile(source, "<test>", "exec"), namespace)
    return namespace["f"]


def rebuilt_code(code):
    tree = decompile(code)
    outer = ast.parse(f"def outer({', '.join(code.co_freevars)}): pass")
    outer.body[0].body = [tree]
    (outer_code,) = code_objects(compile(outer, code.co_filename, "exec"))
    return code_objects(outer_code)[0]


def code_objects(code):
    return [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]


def rebuilt(function):
    code = rebuilt_code(function.__code__)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    closure = tuple(cells[name] for name in code.co_freevars)
    twin = types.FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def outcome(function, *args):
    try:
        result = function(*args)
        return repr(list(result) if isinstance(result, types.GeneratorType) else result)
    except Exception as error:
        return type(error), str(error)
