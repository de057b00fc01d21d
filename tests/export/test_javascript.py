"""The `.mjs` module, called from Node."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
from export import tools
from export.programs import normal, rows

import barejax


def count(tally, n, wide):
    assert n >= 0, "n is negative"
    print(f"to {n:>4}:", tally, f"{wide / 3:.2f}", wide > 0, jnp.float32(0.1) * n)
    tally[0] += 1
    return jnp.cumsum(jnp.ones(n, np.int32)) * tally[0], wide + 1


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Evaluates the body of a function in Node, where `rows` and `count` are loaded."""
    folder = tmp_path_factory.mktemp("a b#")
    node, _ = tools.program("node"), tools.zig()
    options = {"out": folder, "kind": "wasm"}
    barejax.export(rows, normal(4, 3), normal(3, 5), 0.5, name="rows", shapes=("n, 3",), **options)
    barejax.export(count, np.zeros(2, np.int32), np.int32(0), 0, name="count", x64=True, **options)

    def evaluate(body):
        (folder / "main.mjs").write_text(f"""
            import {{ load }} from "./rows.mjs";
            import loadCount from "./count.mjs";
            const lines = [], rows = await load();
            const count = await loadCount({{ print: (line) => lines.push(line) }});
            const failure = (f) => {{ try {{ f(); }} catch (error) {{ return error.message; }} }};
            console.log(JSON.stringify((() => {{ {body} }})()));
        """)
        return json.loads(tools.run(node, folder / "main.mjs"))

    return evaluate


def test_each_form_of_argument_gives_the_jits_result(node):
    x, w = normal(700, 3), normal(3, 5)
    outcomes = node(f"""
        const x = {x.tolist()}, w = {w.tolist()};
        const data = x.flat();
        const forms = [x, data, Float32Array.from(data), {{data, shape: [700, 3]}}];
        return forms.map((form) => rows(form, w, 0.5)).map(([a, b]) => [[...a], a.shape, b]);
    """)
    expected = barejax.jit(rows)(x, w, 0.5)
    for data, shape, total in outcomes:
        np.testing.assert_allclose(np.reshape(data, shape), expected["joined"], atol=1e-5)
        np.testing.assert_allclose(total, expected["total"], rtol=1e-5)


def test_growth_printing_and_updates(node):
    size, last, wide, tally, lines = node("""
        const tally = Int32Array.of(1, 5), [sums, wide] = count(tally, 2000000, 2n ** 40n);
        count([0, 0], 3, -1);
        return [sums.shape, sums.at(-1), String(wide), [...tally], lines];
    """)
    assert (size, last, wide, tally) == ([2_000_000], 4_000_000, str(2**40 + 1), [2, 5])
    assert lines == [
        "to 2000000: [1 5] 366503875925.33 True 200000.0",
        "to    3: [0 0] -0.33 False 0.3",
    ]


def test_bad_arguments_are_named(node):
    calls = {
        "rows([1, 2, 3, 4], w, 1)": "argument x (f32[n, 3]): 4 elements",
        "rows([[1, 2]], w, 1)": "argument x (f32[n, 3]): its shape is [1,2] instead of [1,3]",
        "rows([[1, 2, 3], [1]], w, 1)": "rows differ",
        "rows([], 1, 1)": "argument w",
        "rows([], w, '1')": "argument scale (f32): 1 is not a number",
        "rows([], w)": "takes (x, w, scale)",
        "count([0, 0], 1.5, 0)": "not a whole number",
        "count([0, 0], 2 ** 31, 0)": "out of range",
        "count([0, 0], -1, 0)": "AssertionError: n is negative",
    }
    tries = ", ".join(f"failure(() => {call})" for call in calls)
    for message, words in zip(
        node(f"const w = new Float32Array(15); return [{tries}];"), calls.values()
    ):
        assert words in message
