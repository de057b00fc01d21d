import ast
import inspect
import itertools
import re
import subprocess
import sys
import textwrap

import pytest
from bytecode import random_syntax, samples
from bytecode.round_trip import define, outcome, rebuilt

from barejax.capture.convert.bytecode import decompile, opcodes
from barejax.core.errors import CompileError

SAMPLES = [
    function
    for _, function in inspect.getmembers(samples, inspect.isfunction)
    if function.__code__.co_argcount == 2
]
SAMPLES += [samples.make_closure(), lambda a, b=2: a if a > b else (b and None)]


@pytest.mark.parametrize("function", SAMPLES, ids=lambda function: function.__name__)
def test_sample_behaves_the_same(function):
    twin = rebuilt(function)
    for arguments in itertools.product(range(-1, 5), repeat=2):
        assert outcome(twin, *arguments) == outcome(function, *arguments), arguments


def test_method_reaches_super_and_private_names():
    assert rebuilt(samples.Derived.scale)(samples.Derived(), 3) == 11


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_random_syntax_behaves_the_same(first):
    for seed in range(first, first + 30):
        random_syntax.check(seed)


# What the converter needs in order to compile run-time conditions well: no flag, no temporary.
EXACT = [
    "while a < b and c:\n    a += 1\n    if a == c:\n        break\nelse:\n    b = 0\nreturn b",
    "for i, (p, q) in a:\n    if p:\n        return q\n    b[i] += p if c else q\nreturn b",
    "while True:\n    a = a.step(b or c)\n    if a.done:\n        break\n    b = c\nreturn a",
    "for i in a:\n    if i:\n        if b:\n            continue\n        c()\n    c(i)",
    "if a:\n    c = 1\nelif b:\n    c = 2\nelse:\n    c = 3\nreturn c",
    "if a:\n    return 1\nif b:\n    raise c\nreturn 2",
    "return a.f(a and b or c, k=a < b < c <= 1)",
    "a, b = b, a % b\nc[a], c[b] = c[b], c[a]\nc[a:b, 0] *= 2",
    "while (a := b(a)) is not None:\n    c(f'{a:.2f} of {b!r}')",
    "return [x * y for x in a if x or b for y in c], sum(x for x in a)",
    "assert 0 < a < b, c\nwith a as b:\n    c(b)\nreturn b",
    "def g(x, *, k=a):\n    nonlocal b\n    b += x\nreturn g, lambda y=c: y or b",
]


@pytest.mark.parametrize("body", EXACT)
def test_structure_comes_back_as_written(body):
    source = "def f(a, b, c):\n" + textwrap.indent(body, "    ")
    assert ast.unparse(decompile(define(source).__code__)) == ast.unparse(ast.parse(source))


def test_size_grows_linearly():
    step = "    if a and b or c:\n        if b:\n            return a\n        a += 1\n"
    long_display = f"    return [{', '.join(['a'] * 2000)}]\n"
    source = "def f(a, b, c):\n" + step * 200 + long_display
    assert len(ast.unparse(decompile(define(source).__code__))) < 1.1 * len(source)


def test_outermost_parameters_have_no_defaults_or_annotations():
    function = define("def f(a: int, /, b=1, *c, d=2, **e) -> int:\n    return a")
    assert ast.unparse(decompile(function.__code__)) == "def f(a, /, b, *c, d, **e):\n    return a"


def test_temporaries_avoid_the_users_names():
    function = define(
        "def f(_t0, _t1):\n    match _t0 + 1:\n        case 1 | 2:\n            return _t0"
    )
    assert [rebuilt(function)(n, 0) for n in range(3)] == [0, 1, None]


def test_nodes_keep_their_lines_and_columns():
    source = (
        "\n\ndef f(a, b):\n    while a > b:\n        a = g(a,\n              b[0])\n    return a"
    )

    def positions(tree):
        kinds = (ast.Compare, ast.Call, ast.Subscript, ast.Constant, ast.Return)
        nodes = [node for node in ast.walk(tree) if isinstance(node, kinds)]
        return [(type(node), node.lineno, node.col_offset, node.end_col_offset) for node in nodes]

    tree = decompile(define(source).__code__)
    assert positions(tree) == positions(ast.parse(source))
    assert [tree.lineno, tree.body[0].lineno, tree.body[0].body[0].lineno] == [3, 4, 5]


def test_bytecode_without_columns():
    script = (
        f"import sys; sys.path[:] = {sys.path!r}\n"
        "from bytecode import random_syntax\n"
        "for seed in range(20): random_syntax.check(seed)"
    )
    subprocess.run([sys.executable, "-X", "no_debug_ranges", "-B", "-c", script], check=True)


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        ("def f():\n    x = 1\n    class C: pass", 3, "it contains a class definition"),
        ("\nasync def f(x):\n    await x", 2, "it contains `async` code"),
        ("def f(x):\n    try: x()\n    except* OSError: pass", 3, "`except*`"),
        (
            "def f(x):\n    x()\n    return [i for i in x if 0]",
            3,
            "comprehension cannot be rebuilt",
        ),
    ],
)
def test_refusal_names_the_line_and_a_remedy(source, line, cause):
    with pytest.raises(CompileError, match=re.escape(cause)) as caught:
        decompile(define(source).__code__)
    assert str(caught.value).startswith(f"<test>:{line}: cannot recover `f` from its bytecode")
    assert "Define the function in a file" in caught.value.remedy


def test_module_code_is_refused():
    with pytest.raises(CompileError, match="not the code of a function"):
        decompile(compile("x = 1", "<test>", "exec"))


def test_unknown_version_is_refused(monkeypatch):
    monkeypatch.setattr(opcodes, "VERSIONS", ((3, 9), (3, 10)))
    with pytest.raises(CompileError, match=r"CPython 3\.9, 3\.10, and this is cpython 3\.1"):
        decompile(samples.strings.__code__)


@pytest.mark.parametrize(
    "loop",
    [
        "while a > 1: a = a // 2",
        "while a < b: a += 1",
        "while a: a //= 2",
        "while a & b: a ^= b; b >>= 1",
        "while b and a < b: a, b = b, a % b",
        "while a is not None: b = a; a = None",
        "while abs(a) > 1 or b > 3: b -= 1; a = a // 2",
    ],
)
def test_a_loop_on_one_line(loop):
    namespace = {}
    exec(f"def f(a, b):\n    {loop}\n    return a, b", namespace)
    for arguments in itertools.product(range(5), repeat=2):
        assert rebuilt(namespace["f"])(*arguments) == namespace["f"](*arguments)
