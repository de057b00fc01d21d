import graphlib
import re
from urllib.parse import unquote

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np
import pennylane as qml
import pytest
from against_pennylane import assert_follows, qnode
from scipy.stats import unitary_group

import barejax

qirrunner = pytest.importorskip("qirrunner")

# The rules of QIR 2.0's adaptive profile, checked on the text with nothing of the exporter's.
NUMBER = r"(?:i\d+|half|float|double)"
ALLOWED = re.compile(
    r"(add|sub|mul|[su]div|[su]rem|and|or|xor|shl|[la]shr|icmp \w+|[sz]ext|trunc) i\d+ "
    r"|(fadd|fsub|fmul|fdiv|fcmp \w+|fpext|fptrunc) (half|float|double) "
    rf"|select i1 \S+ i\d+ |phi {NUMBER} |inttoptr i64 |br |switch |ret "
    r"|call void @__quantum__qis__\w+__(body|adj)\("
    r"|call (i1 @__quantum__rt__read_result|void @__quantum__rt__initialize)\("
    r"|call void @__quantum__rt__(tuple|array|result|bool|int|double)_record_output\("
)
REQUIRED_FLAGS = {
    "qir_major_version": ("1", "i32 2"),
    "qir_minor_version": ("7", "i32 0"),
    "dynamic_qubit_management": ("1", "i1 false"),
    "dynamic_result_management": ("1", "i1 false"),
}


def attributes_of(text, header):
    group = re.search(rf"(?m)^attributes {header.split()[-1]} = (.*)", text)
    return dict(re.findall(r'"(\w+)"(?:="([^"]*)")?', group[1])) if group else {}


def functions_of(text):
    """By the line that starts each function: its blocks, as lists of instructions."""
    functions = {}
    for header, body in re.findall(r"(?ms)^(define [^\n]*) \{\n(.*?)^\}", text):
        labels_and_code = re.split(r"(?m)^(\S+):.*\n", body)
        blocks = zip(["", *labels_and_code[1::2]], labels_and_code[::2])
        functions[header] = {x: re.findall(r"(?m)^  (\S.*)", code) for x, code in blocks if code}
    return functions


def optional_flags(text):
    listed = re.search(r"(?m)^!llvm.module.flags = !\{(.*)\}", text)[1].split(", ")
    nodes = [re.search(rf'(?m)^{x} = !\{{i32 (\d), !"(\w+)", (.*)\}}$', text) for x in listed]
    flags = {node[2]: (node[1], node[3]) for node in nodes}
    assert {name: flags.pop(name, None) for name in REQUIRED_FLAGS} == REQUIRED_FLAGS, "flags"
    assert all(merging in "2567" for merging, _ in flags.values()), "flags"
    values = {name: re.findall(r'"(\w+)"', x) or x.split()[1] for name, (_, x) in flags.items()}
    return {name: value for name, value in values.items() if value not in ("false", "0")}


def has_cycle(blocks):
    graph = {name: re.findall(r"label %([\w.]+)", " ".join(code)) for name, code in blocks.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError:
        return True
    return False


def check_records(text, blocks, everything):
    labels = []
    for code in blocks.values():
        records = [line for line in code if "_record_output(" in line]
        if code[-1].startswith("ret "):
            assert 0 <= int(code[-1].removeprefix("ret i64 ")) < 64, "exit code"
        assert bool(records) == (code[-1] == "ret i64 0"), "place of records"
        assert code[len(code) - 1 - len(records) : -1] == records, "place of records"
        for record in records:
            name = re.search(r"ptr (\S+)\)$", record)[1]
            label = re.search(rf'(?m)^{name} = \w+ constant \[\d+ x i8\] c"(.*)\\00"$', text)
            assert label and re.fullmatch(r"[ !#-\[\]-~]+", label[1]), "label"
            labels.append(label[1])
    assert len(set(labels)) == len(labels), "label"
    assert len(labels) == sum("_record_output(" in line for line in everything), "place of records"


def check_qubits_and_results(text, attributes):
    qubits, results = set(), set()
    for name, arguments in re.findall(r"call \w+ @__quantum__(\w+)\((.*)\)", text):
        pointers = re.findall(r"ptr (null|inttoptr \(i64 -?\d+|[%@])", arguments)
        numbers = [{"null": 0, "%": None, "@": None}.get(x, x.split()[-1]) for x in pointers]
        if name in ("qis__mz__body", "rt__read_result", "rt__result_record_output"):
            results.add(int(numbers.pop(name == "qis__mz__body")))
        if name.startswith("qis"):
            qubits |= {int(number) for number in numbers if number is not None}
    assert qubits <= set(range(int(attributes["required_num_qubits"]))), "qubits"
    assert results == set(range(int(attributes["required_num_results"]))), "results"
    for line in re.findall(r"(?m)^declare .*__(?:mz|reset)__body.*", text):
        assert "irreversible" in attributes_of(text, line), "irreversible"
        assert "reset" in line or "(ptr, ptr writeonly)" in line, "writeonly"
    assert "@__quantum__rt__read_result(ptr)" not in text, "readonly"


def has_measured_wire(everything):
    operands = dict(line.split(" = ", 1) for line in everything if line.startswith("%"))
    pending, seen = [x for x in operands if operands[x].startswith("inttoptr")], set()
    while pending:
        seen.add(name := pending.pop())
        pending += set(re.findall(r"%[\w.]+", operands[name])) & operands.keys() - seen
    return any("read_result" in operands[name] for name in seen)


def check_flags(flags, functions, operations):
    types = set()
    for operation in operations:
        if not operation.startswith(("call", "ret", "br", "getelementptr", "alloca")):
            types |= set(re.findall(rf"(?<![\w.(]){NUMBER}\b", operation))
        types |= set(re.findall(r"(?:int|double)_record_output\((\w+)", operation))
    listed = [flags.get(f"{kind}_computations", []) for kind in ("int", "float")]
    integers = {x for x in types if x[0] == "i"}
    assert list(map(set, listed)) == [integers - {"i1"}, types - integers], "types"
    opcodes = {operation.split()[0] for operation in operations}
    returns = [sum(code[-1][:3] == "ret" for code in x.values()) for x in functions.values()]
    used = {
        "ir_functions": len(functions) > 1,
        "backwards_branching": any(map(has_cycle, functions.values())),
        "multiple_target_branching": "switch" in opcodes,
        "multiple_return_points": max(returns) > 1,
        "arrays": bool(opcodes & {"alloca", "load", "store", "getelementptr", "extractvalue"}),
    }
    assert {name: name in flags for name in used} == used, "capabilities"


def check_specification(text):
    """Gives the profile that the program claims, and its optional flags."""
    llvm.parse_assembly(text).verify()
    functions = functions_of(text)
    (entry,) = (header for header in functions if "entry_point" in attributes_of(text, header))
    attributes, flags = attributes_of(text, entry), optional_flags(text)
    everything = [line for x in functions.values() for code in x.values() for line in code]
    operations = [re.sub(r"^%\S+ = ", "", line) for line in everything]
    assert re.fullmatch(r"define i64 @\w+\(\) #\d+", entry), "signature"
    assert attributes["output_labeling_schema"], "schema"
    first = next(iter(functions[entry].values()))[0]
    assert [x for x in everything if "rt__initialize" in x] == [first], "initialize"
    check_records(text, functions[entry], everything)
    check_qubits_and_results(text, attributes)
    check_flags(flags, functions, operations)
    if attributes["qir_profiles"] == "adaptive_profile":
        assert [x for x in operations if not ALLOWED.match(x)] == [], "instructions"
        assert not has_measured_wire(everything), "measured wire"
        names = re.findall(r"(?m)^@\S+", text)
        assert len(names) == sum("_record_output(" in line for line in everything), "globals"
    return attributes["qir_profiles"], flags


def exported(tmp_path, function, *examples):
    path = barejax.export(function, *examples, name="main", out=tmp_path, kind="qir").files[0]
    check_specification(path.read_text())
    return path


def run(path, shots):
    """For each shot, the numbers that it has recorded."""
    handler = qirrunner.OutputHandler()
    qirrunner.run(str(path), shots=shots, rng_seed=1, output_fn=handler.handle)
    found = []
    for shot in handler.get_output().split("START")[1:]:
        rows = [line.split("\t") for line in shot.splitlines()]
        values = [x[2] for x in rows if x[0] == "OUTPUT" and x[1] not in ("ARRAY", "TUPLE")]
        found.append([float({"true": 1, "false": 0}.get(x, x)) for x in values])
    return found


def histogram(bits):
    bits = np.array(bits, int)
    return np.bincount(bits @ 2 ** np.arange(bits.shape[1])[::-1], minlength=2 ** bits.shape[1])


def test_every_kind_of_gate_keeps_its_statistics(tmp_path):
    def block(x):
        for i in range(2):
            qml.Rot(x[i], 0.3, x[2], i)
            qml.SX(i + 1)
            qml.IsingXY(x[1], [i, 2])
        qml.PhaseShift(x[0], 1)
        qml.SWAP([0, 2])
        qml.PauliRot(x[2], "YZX", [2, 0, 1])
        qml.GlobalPhase(x[1])
        qml.H(0)

    @qnode(4)
    def circuit(x):
        qml.StatePrep(np.array([0.6, 0.8j]), 3)
        block(x)
        qml.ctrl(qml.adjoint(block), 3, 0)(x[::-1])
        qml.DoubleExcitation(x[0], [2, 0, 1, 3])
        qml.QubitUnitary(unitary_group.rvs(4, random_state=0), [3, 1])
        qml.MultiControlledX([0, 1, 3, 2], control_values=[1, 0, 1])
        for i in range(4):
            qml.RY(x[i % 3], i)
        return qml.probs([2, 0, 3, 1])

    x = np.array([0.9, -1.3, 2.1])
    shots = np.array(run(exported(tmp_path, circuit, x), 3000))
    assert_follows(histogram(shots), circuit(x))


def test_loops_and_branches_on_measurements_are_kept(tmp_path):
    @qnode(2)
    def circuit(x, turns):
        attempts, done = 0, False
        while not done:
            for _ in range(turns):
                qml.RY(x / turns, 0)
                qml.CNOT([0, 1])
                qml.CNOT([0, 1])
            done = qml.measure(0, reset=True)
            attempts += 1
        if attempts % 2:
            qml.X(1)
        qml.H(1)
        return attempts, qml.expval(qml.X(1))

    path = exported(tmp_path, circuit, np.pi / 3, 50)
    text = path.read_text()
    assert text.count("call void @__quantum__qis__ry__body") == 1
    assert "cnot" not in text
    assert '"qir_profiles"="adaptive_profile"' in text
    attempts, bits = np.array(run(path, 1000), int).T
    assert (bits == attempts % 2).all()
    chances = 0.25 * 0.75 ** np.arange(7)
    assert_follows(np.bincount(np.minimum(attempts, 8))[1:], [*chances, 1 - chances.sum()])


def test_a_failed_postselection_records_nothing(tmp_path):
    @qnode(2)
    def circuit():
        qml.H(0)
        qml.CNOT([0, 1])
        qml.measure(0, postselect=1)
        return qml.sample(wires=1)

    shots = run(exported(tmp_path, circuit), 100)
    assert {tuple(shot) for shot in shots} == {(1,), ()}
    assert "int64_t main(void);" in (tmp_path / "main.h").read_text()


def test_more_qubits_than_a_state_vector_holds(tmp_path):
    @qnode(50)
    def ghz():
        qml.H(0)
        for i in range(49):
            qml.CNOT([i, i + 1])
        return qml.sample()

    shots = run(exported(tmp_path, lambda: ghz()), 20)
    assert {sum(shot) for shot in shots} == {0, 50}


def one(wire=0):
    """A measurement that gives 1, which the compiler cannot know."""
    qml.RX(np.pi, wire)
    return qml.measure(wire, reset=True)


def straight():
    qml.RX(jnp.arccos(-jnp.ones(2)).mean(), 0)
    qml.CNOT([0, 2])
    return qml.sample()


def conditions():
    a, b = one(), qml.measure(1)
    qml.cond(a & ~b, qml.RX, qml.RZ)(np.pi, 1)
    qml.cond(a == b, qml.X)(2)
    return qml.sample(wires=[1, 2]), qml.sample(a)


def postselections():
    for wire in (0, 1, 2):
        qml.X(wire)
        qml.measure(wire, postselect=1)
    return qml.sample(wires=0)


def constants():
    return qml.sample(wires=0), 7, 0.5


def measured_angle():
    m = one()
    qml.RX(m * np.pi, 1)
    x = jnp.where(m, -2.5, 1.0) * (1 + one())
    y = x + 7 * one()
    return qml.sample(wires=1), -x, abs(x), abs(y)


def measured_integers():
    n = 3 * jnp.int32(one()) - 9 * jnp.int32(one()) + jnp.int32(one())
    k = jnp.int32(one()) + one()
    jax.lax.switch(k, [lambda w=wire: (qml.X(w), None)[1] for wire in range(3)])
    return qml.sample(), abs(n), jnp.minimum(n, k), jnp.maximum(n, k)


def iteration_in_a_branch():
    if one():
        for i in range(3):
            if one(i):
                qml.X(i)
    return qml.sample()


def postselection_in_an_iteration():
    for i in range(3):
        qml.X(i)
        qml.measure(i, postselect=1)
    return qml.sample()


def until_success():
    while not one():
        qml.X(1)
    return qml.sample(wires=1)


def measured_length():
    n = 1
    if one():
        qml.X(0)
        n = 5
    for _ in range(n):
        qml.RX(np.pi / 5, 1)
    return qml.sample(wires=1)


def angles_from_an_array():
    angles = jnp.array([[0.25, 0.5, 1.5], [0.75, 1.5, -0.5]]) * np.pi
    for layer in range(2):
        for i in range(3):
            qml.RX(angles[layer, i] + 2 * np.pi * i, i)
    return qml.sample()


def too_long_to_unroll():
    for i in range(5000):
        qml.RX(2 * np.pi * i, 0)
    return qml.sample(wires=0)


def always_fails():
    m = one()
    assert m & ~m
    return qml.sample()


def measured_index():
    return jnp.arange(5.0, 9.0)[one() + one(1)]


def measured_sine():
    qml.RX(np.pi * jnp.sin(one() * np.pi / 2), 1)
    return qml.sample(wires=1)


def wire_from_a_branch():
    wire = 1
    if one():
        qml.Z(0)
        wire = 2
    for i in range(2):
        qml.X(wire - i)
    return qml.sample()


def wire_from_a_count():
    count = 1
    while not one():
        count += 1
    qml.X(count % 3)
    return qml.sample()


INTEGERS, FLOATS = {"int_computations": ["i64"]}, {"float_computations": ["double"]}
FAILS = {"multiple_return_points": "true"}


def loops(kinds):
    return {"backwards_branching": str(kinds)}


@pytest.mark.parametrize(
    ("circuit", "needs", "output"),
    [
        (straight, {}, [1, 0, 1]),
        (conditions, {}, [1, 0, 1]),
        (postselections, FAILS, [1]),
        (constants, INTEGERS | FLOATS, [0, 7, 0.5]),
        (measured_angle, FLOATS, [1, 5, 5, 2]),
        (measured_integers, {"int_computations": ["i32", "i64"]}, [0, 0, 1, 5, -5, 2]),
        (iteration_in_a_branch, INTEGERS | loops(1), [1, 1, 1]),
        (postselection_in_an_iteration, INTEGERS | loops(3) | FAILS, [1, 1, 1]),
        (until_success, loops(2), [0]),
        (measured_length, INTEGERS | loops(2), [1]),
        (angles_from_an_array, {}, [1, 0, 1]),
        (always_fails, {}, []),
        (too_long_to_unroll, "sitofp", [0]),
        (measured_index, "arrays of numbers", [7]),
        (measured_sine, "bitcast", [1]),
        (wire_from_a_branch, "a wire that depends on a measurement", [0, 1, 1]),
        (wire_from_a_count, "a wire that depends on a measurement", [0, 1, 0]),
    ],
)
def test_a_program_declares_what_it_needs(tmp_path, circuit, needs, output):
    path = exported(tmp_path, qnode(3)(circuit))
    text = path.read_text()
    profile, flags = check_specification(text)
    if isinstance(needs, str):
        assert profile == "custom"
        assert needs in text.splitlines()[0]
    else:
        assert (profile, flags) == ("adaptive_profile", needs)
    assert run(path, 2) == [output] * 2


def test_the_checker_sees_each_fault(tmp_path):
    text = exported(tmp_path, qnode(3)(postselection_in_an_iteration)).read_text()
    gate = "  call void @__quantum__qis__x__body(ptr null)\n"
    for old, new, rule in [
        ("ptr @label.1)", "ptr null)", "label"),
        ("ptr @label.1)", "ptr @label.2)", "label"),
        ("  ret i64 0", f"{gate}  ret i64 0", "place of records"),
        ("entry:\n", f"entry:\n{gate}", "initialize"),
        ("ret i64 1", "ret i64 64", "exit code"),
        ("add i64", "add nsw i64", "instructions"),
        ('!"i64"', '!"i32", !"i64"', "types"),
        ("i2 3", "i2 0", "capabilities"),
        ('qubits"="3"', 'qubits"="2"', "qubits"),
        ('results"="3"', 'results"="4"', "results"),
        (" writeonly", "", "writeonly"),
        ('"irreversible"', '"other"', "irreversible"),
    ]:
        with pytest.raises(AssertionError, match=f"^{rule}"):
            check_specification(text.replace(old, new))


def test_labels_give_the_place_of_each_value_whatever_the_keys(tmp_path):
    key = 'a "b"\\00\t\n/é%2F) nsw #0 @main()'

    @qnode(2)
    def circuit():
        return {"": [one(), {"x": 2}], key: qml.sample(wires=[1, 0])}

    handler = qirrunner.OutputHandler()
    qirrunner.run(str(exported(tmp_path, circuit)), shots=1, output_fn=handler.handle)
    rows = [line.split("\t") for line in handler.get_output().splitlines()]
    labels = [row[3].split(":/") for row in rows if row[0] == "OUTPUT"]
    assert [int(number) for number, _ in labels] == list(range(6))
    paths = [list(map(unquote, path.split("/"))) for _, path in labels[1:]]
    assert paths == [["", "0"], ["", "1", "x"], [key], [key, "0"], [key, "1"]]


@pytest.mark.parametrize(
    ("measure", "wrap", "example", "message"),
    [
        (qml.state, None, 0.1, "hardware cannot make this `qml.state`"),
        (lambda: qml.expval(qml.X(0) + qml.Z(0)), None, 0.1, "in both X and Z"),
        (qml.probs, lambda c: lambda x: 2 * c(x), 0.1, "cannot compute with the results"),
        (qml.probs, lambda c: lambda x: (c(x), c(x)), 0.1, "one run of one QNode"),
        (qml.probs, lambda c: lambda x: x, 0.1, "returns a QNode's result"),
        (qml.probs, None, jax.ShapeDtypeStruct((), float), "must be a value"),
    ],
)
def test_refusals(tmp_path, measure, wrap, example, message):
    @qnode(1)
    def circuit(x):
        qml.RX(x, 0)
        return measure()

    with pytest.raises(barejax.Error, match=message):
        exported(tmp_path, wrap(circuit) if wrap else circuit, example)
