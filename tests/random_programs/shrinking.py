"""Reduces a failing program to a small one that fails in the same way."""

import ast
from dataclasses import replace

from random_programs.programs import HEADER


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
    for edits in (_statement_edits, _expression_edits, _statement_edits):
        position = 0
        while (source := _edited(program.source, edits, position)) is not None:
            if accepted(candidate := replace(program, source=source)):
                program = candidate
            else:
                position += 1
    return program


def _edited(source, edits, position):
    """The source after the edit at `position`, or None past the last one."""
    tree = ast.parse(source.removeprefix(HEADER))
    for index, (parent, name, value) in enumerate(edits(tree)):
        if index == position:
            setattr(parent, name, value)
            return HEADER + ast.unparse(tree) + "\n"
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
        case ast.Call(func=ast.Name("min" | "max" | "abs")):
            return node.args
        case ast.Tuple(ctx=ast.Load()):
            return node.elts
    return []
