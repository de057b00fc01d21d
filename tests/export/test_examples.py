"""Runs the examples as their READMEs say to."""

import functools
import http.server
import re
import runpy
import shlex
import shutil
import sys
import threading

import numpy as np
import pytest
from export import tools

import barejax
from barejax.cli import main


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Enters a copy of an example, and runs the `barejax` commands of its README."""

    def enter(name):
        folder = shutil.copytree(
            tools.EXAMPLES / name, tmp_path / name, ignore=shutil.ignore_patterns("build")
        )
        monkeypatch.chdir(folder)
        monkeypatch.syspath_prepend(folder)
        for line in re.findall(r"^barejax (.*)", (folder / "README.md").read_text(), re.MULTILINE):
            assert main(shlex.split(line)) == 0
        return folder

    return enter


def test_the_kalman_filter_beats_its_noise(example):
    cmake, folder = tools.program("cmake"), example("kalman_c")
    tools.run(cmake, "-B", "build")
    tools.run(cmake, "--build", "build")
    said = tools.run(folder / "build" / "tracker")
    used, _, error, noise, speed, _ = map(float, re.findall(r"\d[\d.]*", said))
    assert 570 <= used <= 576 and error < noise / 2 and abs(speed - 2) < 0.4


def test_the_firmware_balances_the_pole_as_the_jit_does(example):
    tools.program("qemu-system-arm"), tools.program("qemu-system-riscv32"), tools.zig()
    folder = example("cartpole")
    script = runpy.run_path("run.py")
    sys.modules.pop("cartpole")
    weights = script["train"]()
    step = barejax.jit(lambda state: script["physics"](state, script["network"](weights, state)))
    state, expected = np.array([-1, 0, 0.2, 0], np.float32), []
    for k in range(500):
        expected.append([0.02 * k, state[0], state[2]])
        state = np.asarray(step(state + np.float32([0, 0, 0, k == 250])))
    for target in script["BOARDS"]:
        done = script["emulate"](script["build"](weights, target, folder / target), target)
        assert done.returncode == 0 and "balanced" in done.stdout, done.stdout
        shown = np.array(
            re.findall(r"time *(\S+) +position *(\S+) +angle *(\S+)", done.stdout), float
        )
        np.testing.assert_allclose(shown, expected[::20], atol=2e-3)


# Shows the page in a frame, and reports what it has drawn once its time has moved on. The browser
# waits for the image, which the server holds back until then, however slow the machine is.
_OBSERVER = """<iframe src="index.html#6" width="900" height="600"></iframe><pre></pre><script>
const watch = setInterval(() => {
  const page = frames[0].document, canvas = page.querySelector("canvas");
  const status = page.querySelector("#status")?.textContent ?? "";
  if (!(parseFloat(status.slice("time ".length)) > 6 || status.startsWith("Cannot"))) return;
  clearInterval(watch);
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  const lit = pixels.filter((value, k) => k % 4 == 3 && value).length;
  document.querySelector("pre").textContent = `${status}; ${lit} lit`;
  fetch("reported");
}, 20);
</script><img src="held">"""


def test_the_page_animates_in_chromium(example, tmp_path):
    tools.zig()
    folder, reported = example("wasm_page"), threading.Event()
    (folder / "observer.html").write_text(_OBSERVER)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/reported":
                reported.set()
            elif self.path == "/held":
                reported.wait(300)
            super().do_GET()

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            address = f"http://127.0.0.1:{server.server_port}/observer.html"
            page = tools.page_in_chromium(address, tmp_path / "profile")
        finally:
            reported.set()
            server.shutdown()
    found = re.search(r"<pre>time ([\d.]+),.*; (\d+) lit", page)
    assert found and float(found[1]) > 6 and int(found[2]) > 10_000, page
