"""Reduces a failing program to a small one that fails alike, and finds the pass to blame."""

import ast
import re
from dataclasses import replace

from random_programs import settings


def explain(program, setting, failure, check):
    """A report on a failure: the reduced program, how that fails, and which pass matters."""

    def fails(candidate, how):
        found = check(candidate, how)
        return found is not None and found.kind == failure.kind

    for simpler in (
        {"small_tiles": False},
        {"small_functions": False},
        {"capture": "ast"},
        {"machine": "host"},
    ):
        if (other := replace(setting, **simpler)) != setting and fails(program, other):
            setting = other
    program = shrink(program, lambda candidate: fails(candidate, setting))
    first, *later = [*(() if failure.is_refusal else culprits(program, setting, check)), None]
    verdict = (
        f"The first pass whose removal mends it is `{first}`." if first else "No removal mends it."
    )
    verdict += "".join(f" So does that of `{name}`." for name in later if name)
    return f"{program.body}\n{setting}\n{check(program, setting)}\n{verdict}"


def culprits(program, setting, check):
    """The passes whose removal makes the program right, in order. One may only enable another."""
    return (x for x in settings.removable() if check(program, replace(setting, without=x)) is None)


def shrink(program, still_fails):
    """`still_fails` may raise, for a candidate that is no longer well defined."""

    def accepted(candidate):
        try:
            return still_fails(candidate)
        except Exception:
            return False

    for arguments in program.inputs:
        if accepted(single := replace(program, inputs=[arguments])):
            program = single
            break
    for edits in (
        _statement_edits,
        _shortcuts,
        _statement_edits,
        _expression_edits,
        _statement_edits,
    ):
        position = 0
        while (source := _edited(program, edits, position)) is not None:
            if accepted(candidate := replace(program, source=source)):
                program = candidate
            else:
                position += 1
    return program


def _edited(program, edits, position):
    """The source after the edit at `position`, or None past the last one."""
    tree = ast.parse(program.body)
    for index, (parent, name, value) in enumerate(edits(tree)):
        if index == position:
            setattr(parent, name, value)
            return program.header + ast.unparse(tree) + "\n"
    return None


def _lists(tree, kind):
    for parent in ast.walk(tree):
        for name, items in ast.iter_fields(parent):
            if isinstance(items, list) and items and isinstance(items[0], kind):
                yield parent, name, items


def _statement_edits(tree):
    """Removes a statement, or leaves one of its blocks in its place."""
    for parent, name, block in _lists(tree, ast.stmt):
        for index, statement in reversed(list(enumerate(block))):
            inner = [getattr(statement, "body", None), getattr(statement, "orelse", None)]
            inner += [case.body for case in getattr(statement, "cases", [])]
            for kept in ([], *filter(None, inner)):
                edited = block[:index] + kept + block[index + 1 :]
                if edited or name == "orelse":
                    yield parent, name, edited
                elif not isinstance(statement, ast.Pass):
                    yield parent, name, [ast.Pass()]


def _shortcuts(tree):
    """Returns one earlier variable, or gives a variable one of those that its value reads."""
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        last = function.body[-1]
        names = [x for line in function.body for x in getattr(line, "targets", ())]
        if isinstance(last, ast.Return) and not isinstance(last.value, ast.Name):
            for name in (x.id for x in names if isinstance(x, ast.Name)):
                yield last, "value", ast.Name(name)
    for node in reversed(list(ast.walk(tree))):
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call | ast.Subscript):
            parts = (x for x in ast.walk(node.value) if isinstance(x, ast.Name))
            for name in dict.fromkeys(x.id for x in parts if re.fullmatch(r"[a-d]|v\d+", x.id)):
                yield node, "value", ast.Name(name)


def _expression_edits(tree):
    """Leaves an operand in the place of its operation."""
    for parent in ast.walk(tree):
        for name, node in ast.iter_fields(parent):
            for operand in _operands(node):
                # `a = b` would give an array a second name, which may be refused with reason.
                if not (isinstance(parent, ast.Assign) and isinstance(operand, ast.Name)):
                    yield parent, name, operand
    for parent, name, items in _lists(tree, ast.expr):
        for index, node in enumerate(items):
            for operand in _operands(node):
                yield parent, name, [*items[:index], operand, *items[index + 1 :]]


def _operands(node):
    match node:
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult()):
            return [node.left, node.right]
        case ast.BoolOp():
            return node.values
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.BinOp(op=ast.Mod() | ast.FloorDiv()):
            return [node.left]
        case ast.Call(func=ast.Name("min" | "max" | "abs" | "fit" | "tame")):
            return node.args
        case ast.Call(func=ast.Attribute(ast.Name("np"))):
            return node.args
        case ast.Tuple(ctx=ast.Load()):
            return node.elts
    return []
