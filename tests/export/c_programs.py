"""Builds and runs a few lines of C against exported libraries."""

import re

import numpy as np
from export import tools

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]


def includes(folder):
    return "".join(f'#include "{path.name}"\n' for path in sorted(folder.glob("*.h")))


def shown(folder, body):
    """The numbers that `body` gives to `SHOW`. It has a workspace in `ROOM`, and `OK` for codes."""
    (folder / "main.c").write_text(f"""#include <stdio.h>
{includes(folder)}
#define SHOW(x) printf("%.17g\\n", (double)(x))
#define OK(call) if (call) return 1
#define ROOM room, sizeof room
char room[1 << 16];
int main(void) {{ {body} return 0; }}
""")
    parts = sorted([*folder.glob("*.c"), *folder.glob("*.a")], key=lambda x: x.suffix == ".a")
    tools.run(tools.program("cc"), "-std=c99", *STRICT, *parts, "-lm", cwd=folder)
    tools.run(tools.program("c++"), "-xc++", *STRICT, "-fsyntax-only", "main.c", cwd=folder)
    return np.array(tools.run(folder / "a.out").split(), float)


def declared(folder, name, function=None):
    """The parameters of a function, up to the workspace."""
    header = (folder / f"{name}.h").read_text()
    found = re.search(rf"^int {function or name}\((.*?),?\s*void \*workspace", header, re.S | re.M)
    return " ".join(found[1].split())


def fields(folder, name):
    """The members of the struct."""
    body = re.search(r"typedef struct {(.*?)^}", (folder / f"{name}.h").read_text(), re.S | re.M)
    return re.findall(r"^ +(.*?);", body[1], re.M)


def firmware(folder, source, *flags):
    """Links with GCC. The entry point is `run`."""
    (folder / "run.c").write_text(includes(folder) + source)
    command = [tools.program("arm-none-eabi-gcc"), "-O2", "-nostartfiles", "-Wl,-e,run", "run.c"]
    tools.run(*command, *sorted(folder.glob("*.a")), *flags, "-o", "run.elf", cwd=folder)
    return folder / "run.elf"
