"""The `.mjs` module, called from Node."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
from export import tools
from export.programs import normal, rows

import barejax

NO_EVAL = "--disallow-code-generation-from-strings"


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
        return json.loads(tools.run(node, NO_EVAL, folder / "main.mjs"))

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


def test_results_outlast_later_calls_of_any_shape(node):
    w, lengths = normal(3, 5), [2, 2, 5, 2, 0, 9000, 2]
    outcomes = node(f"""
        const w = Float32Array.from({w.ravel().tolist()});
        const results = {lengths}.map((n, k) => rows(new Float32Array(3 * n).fill(k), w, k));
        results[0][0].shape.push(1);
        return results.map(([a, b]) => [[...a], a.shape, b]);
    """)
    outcomes[0][1].pop()
    for k, (n, (data, shape, total)) in enumerate(zip(lengths, outcomes, strict=True)):
        expected = rows(np.full((n, 3), k, np.float32), w, float(k))
        np.testing.assert_allclose(np.reshape(data, shape), expected["joined"], atol=1e-4)
        np.testing.assert_allclose(total, expected["total"], rtol=1e-3)


def test_a_failure_that_grew_the_memory_does_not_spoil_the_next_call(adding):
    message, state = adding("""
        const state = new Float32Array(4), large = new Float32Array(1e6);
        add(state, [0], x);
        const message = failure(() => add(large, [0], large.map(() => 1)));
        add(state, [0], x);
        return [message, state];
    """)
    assert "too much" in message and state == [2, 4, 6, 8]


def test_a_getter_cannot_derail_a_call(adding):
    message, state = adding("""
        const state = new Float32Array(4), sly = [...x];
        Object.defineProperty(sly, 2, { get: () => add(new Float32Array(4), [0], x) });
        return [failure(() => add(state, [0], sly)), state];
    """)
    assert "getter" in message and state == [0] * 4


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
        "rows({data: [1, 2, 3], shape: 3}, w, 1)": "argument x (f32[n, 3]): [] is the wrong shape",
        "rows(null, w, 1)": "argument x",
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


def add(total, counts, x):
    total += x
    counts[0] += 1
    print("added")
    assert x.sum() < 1000, "too much"


@pytest.fixture(scope="module")
def adding(tmp_path_factory):
    """Evaluates the body of an async function in Node, where `add` is loaded."""
    folder = tmp_path_factory.mktemp("add")
    node, _ = tools.program("node"), tools.zig()
    examples = np.zeros((2, 2), np.float32), np.zeros(1, np.int64), np.zeros((2, 2), np.float32)
    shapes = ("n, 2", None, "n, 2")
    barejax.export(add, *examples, name="add", out=folder, kind="wasm", shapes=shapes)

    def evaluate(body):
        (folder / "main.mjs").write_text(f"""
            import {{ load }} from "./add.mjs";
            const add = await load({{ print() {{}} }}), x = [1, 2, 3, 4];
            const failure = (f) => {{ try {{ f(); }} catch (error) {{ return error.message; }} }};
            const plain = (_, v) =>
                typeof v === "bigint" ? `${{v}}n` : ArrayBuffer.isView(v) ? [...v] : v;
            console.log(JSON.stringify(await (async () => {{ {body} }})(), plain));
        """)
        return json.loads(tools.run(node, NO_EVAL, folder / "main.mjs"))

    return evaluate


def test_state_is_updated_in_any_array_that_holds_it(adding):
    states, whole, counts = adding("""
        const whole = new Float32Array(6), zeros = [0, 0, 0, 0];
        const foreign = (await import("node:vm")).runInNewContext("new Float32Array(4)");
        const states = [
            [...zeros], new Float64Array(4), new Int8Array(4), whole.subarray(1, 5), foreign,
            [[0, 0], [0, 0]], [new Float32Array(2), [0, 0]], {data: [...zeros], shape: [2, 2]},
        ];
        const counts = [[0], [0n], [2 ** 53 - 2], new Int32Array(1), new BigUint64Array(1)];
        for (const _ of "abc") {
            for (const state of states) add(state, [0], x);
            for (const count of counts) add([...zeros], count, x);
        }
        return [states.map((state) => state.data ?? state), whole, counts];
    """)
    for state in states:
        assert np.ravel(state).tolist() == [3, 6, 9, 12]
    assert whole == [0, 3, 6, 9, 12, 0]
    assert counts == [[3], ["3n"], [f"{2**53 + 1}n"], [3], ["3n"]]


def test_state_that_would_be_lost_or_rounded_is_refused(adding):
    calls = {
        "add(state, 0, x)": "counts (i64[1]): the function updates it, and only an array",
        "add(Object.freeze([0, 0, 0, 0]), count, x)": "it is read-only: give it in a Float32Array",
        "add([[0, 0], Object.freeze([0, 0])], count, x)": "read-only",
        "add(Float64Array.of(0.1, 0, 0, 0), count, x)": "0.1 would be rounded",
        "add([2 ** 24 + 1, 0, 0, 0], count, x)": "16777217 would be rounded",
        "add(new Int8Array(4), count, [0, 0.5, 0, 0])": "Int8Array cannot hold the new value 0.5",
        "add(state, Int8Array.of(127), x)": "Int8Array cannot hold the new value 128",
        "add(state, count, state)": "it shares memory with x",
        "add(state.subarray(0, 2), count, state.subarray(1, 3))": "it shares memory with x",
        "add(Array(2).fill([0, 0]), count, x)": "its rows share memory",
        "add(state, [2 ** 53], x)": "give a BigInt",
        "add(state, count, new Array(4))": "undefined is not a number",
        "add(state, count, [[1, 2], , [3, 4]])": "rows differ",
        "add(state, count, {data: [[1, 2], [3, 4]], shape: [1, 4]})": "not [1,4]",
        "add(detached, count, [])": "detached",
        "add(state, count, [1000, 0, 0, 0])": "AssertionError: too much",
    }
    tries = ", ".join(f"failure(() => {call})" for call in calls)
    messages, state, count = adding(f"""
        const state = new Float32Array(4), count = [0];
        const memory = new WebAssembly.Memory({{ initial: 1 }});
        const detached = new Float32Array(memory.buffer, 0, 4);
        memory.grow(1);
        return [[{tries}], state, count];
    """)
    for message, words in zip(messages, calls.values(), strict=True):
        assert words in message
    assert (state, count) == ([0] * 4, [0])


def test_a_print_function_cannot_derail_a_call(adding):
    nested, thrown, state = adding("""
        const state = new Float32Array(4), run = () => other(state, [0], x);
        let print = run;
        const other = await load({ print: () => print() });
        const nested = failure(run);
        print = () => { throw new Error("no paper"); };
        const thrown = failure(run);
        print = () => {};
        run();
        return [nested, thrown, state];
    """)
    assert "its own print function" in nested and thrown == "no paper"
    assert state == [1, 2, 3, 4]


def test_a_call_that_is_too_large_does_not_spoil_the_next(node):
    message, last = node("""
        const message = failure(() => count([0, 0], 2 ** 30, 0));
        return [message, count([0, 0], 3, 0)[0].at(-1)];
    """)
    assert "2 GiB" in message or "too small" in message
    assert last == 3
