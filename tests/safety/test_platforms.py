import platform
import sys
import sysconfig

import numpy as np
import pytest

import barejax
from barejax.backend.codegen import LlvmModule
from barejax.backend.host import describe
from barejax.runtime import loader
from barejax.runtime.native import dispatch, dsl, layout, pool

PRETENCES = {
    "win32 on": (sys, "platform", "win32"),
    "on s390x": (platform, "machine", lambda: "s390x"),
    "free-threaded": (sysconfig, "get_config_var", lambda name: name == "Py_GIL_DISABLED"),
    "NumPy 3.0": (np, "__version__", "3.0"),
    "another layout": (layout.ListBody, "FIELDS", ("items", "length")),
    "C interface": (layout.ArrayBody, "FIELDS", layout.ArrayBody.FIELDS[::-1]),
}


@pytest.mark.parametrize("reason", PRETENCES)
def test_another_kind_of_process_is_refused(reason, monkeypatch):
    f = barejax.jit(lambda x: x + 1, capture="trace")
    f.lower(1)
    with monkeypatch.context() as pretence:
        pretence.setattr(loader, "_runtimes", [])
        pretence.setattr(*PRETENCES[reason])
        with pytest.raises(barejax.Error, match=f"does not support .*{reason}"):
            f(1)
    assert f(1) == 2


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin"])
def test_the_runtime_builds_for_arm(triple):
    text = dsl.module_text(triple, (dispatch.dispatch, pool.parallel))
    assert b"barejax_dispatch" in LlvmModule(describe(triple, "generic", ""), text).object_code()
