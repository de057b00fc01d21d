"""Links exported functions into one C program that calls them on exactly sized buffers."""

import re
from pathlib import Path

import numpy as np
from export import tools

import barejax

_DTYPES = {"double": "f8", "float": "f4", "bool": "?"}


def _dtype(c_type, like):
    """Of the elements behind a parameter, whose right value is `like`."""
    return like.dtype if like.dtype.kind == "c" else np.dtype(_DTYPES.get(c_type, c_type[:-2]))


class Harness:
    def __init__(self, folder, **export_options):
        self._folder, self._options = folder, export_options
        self._names, self._calls, self._inputs, self._expected = [], [], [], []

    def add(self, name, fn, cases, shapes=None):
        """Each case has the symbols' sizes, the arguments, the results and the arguments after."""
        options = {"kind": "object", "x64": True, "shapes": shapes, **self._options}
        barejax.export(fn, *cases[0][1], name=name, out=self._folder, **options)
        header = (self._folder / f"{name}.h").read_text()
        declared = re.search(rf"^int {name}\((.*?)\);", header, re.MULTILINE | re.DOTALL)[1]
        parameters = re.findall(r"(const )?(\w+) (\*?)\w+", declared)[:-2]
        self._names.append(name)
        for sizes, arguments, results, afterwards in cases:
            self._add_call(name, parameters[len(sizes) :], sizes, arguments, results, afterwards)

    def _add_call(self, name, parameters, sizes, arguments, results, afterwards):
        sizes, setup, passed, checks = list(map(str, sizes)), [], [], []
        finals = [np.asarray(value) for value in (*afterwards, *results)]
        for k, (parameter, final) in enumerate(zip(parameters, finals, strict=True)):
            const, c_type, pointer = parameter
            dtype = _dtype(c_type, final)
            size = final.size * dtype.itemsize
            if k < len(arguments):
                self._inputs.append(np.asarray(arguments[k], dtype).tobytes())
            setup.append(f"{c_type} *p{k} = {'input' if k < len(arguments) else 'empty'}({size});")
            passed.append(f"p{k}" if pointer else f"*p{k}")
            if pointer:
                checks.append(f"output(p{k}, {size});")
                self._expected.append((f"{name}, parameter {k}", dtype, final, bool(const)))
        call = f"{name}({', '.join([*sizes, *passed, 'empty(size)', 'size'])})"
        self._calls += [
            f'{{ fputs("{name}\\n", stderr);',
            *setup,
            f"size_t size = {name}_workspace_size({', '.join(sizes)});",
            "int code;",
            f"while ((code = {call}) == {name.upper()}_WORKSPACE_TOO_SMALL) size += size / 2 + 1;",
            f"if (code) return fputs({name}_error(code), stderr), 1;",
            *checks,
            "}",
        ]

    def build(self):
        includes = [f'#include "{name}.h"' for name in self._names]
        lines = [*includes, "static int call_all(void) {", *self._calls, "return 0; }", ""]
        (self._folder / "calls.inc").write_text("\n".join(lines))
        (self._folder / "inputs.bin").write_bytes(b"".join(self._inputs))
        main, objects = Path(__file__).with_name("exact_buffers.c"), [f"{n}.o" for n in self._names]
        tools.run(tools.program("cc"), "-g", "-I.", main, *objects, "-o", "main", cwd=self._folder)

    def run(self, placement):
        valgrind = ["-q", "--error-exitcode=9", "--partial-loads-ok=no", "--redzone-size=256"]
        watcher = [tools.program("valgrind"), *valgrind] if placement == "heap" else []
        tools.run(*watcher, "./main", placement, cwd=self._folder)
        with (self._folder / "outputs.bin").open("rb") as file:
            for label, dtype, want, is_const in self._expected:
                got = np.frombuffer(file.read(want.size * dtype.itemsize), dtype)
                tolerance = 0 if is_const or dtype.kind in "ib" else 1e-7
                np.testing.assert_allclose(got, want.ravel(), tolerance, tolerance, err_msg=label)
