"""`barejax show`, and the page in a real browser."""

import html
import json
import re

import numpy as np
import pytest
from export import tools

import barejax
from barejax.cli import main
from barejax.core.options import STAGES

SOURCE = """import jax.numpy as jnp


def model(w, x):  # </script><script>window.hacked = 1</script>
    while x.sum() > 1:
        print("<img src=x onerror='window.hacked = 1'>", x[0])
        x = jnp.sqrt(jnp.abs(w @ x))
    return 7 / x
"""
ARGUMENTS = ["--arg", "f32[n,n]", "--arg", "f32[n]"]
OBSERVER = """<script>
const texts = (selector) => all(selector).map((line) => line.textContent).join("\\n");
const stages = tabs.map((tab) => tab.dataset.stage);
const lit = () => Object.fromEntries(stages.map((stage) => [stage, texts(`#${stage} .lit`)]));
const seen = { source: texts("#source p"), times: texts("#times span"), before: texts(".lit") };
for (const line of [7, 8]) {
  document.querySelector(`#source [data-number="${line}"]`).click();
  seen[line] = { ...lit(), memory: texts("#memory .lit") };
}
document.querySelector("[data-stage=asm]").click();
seen.visible = all("[role=tabpanel]").filter((x) => x.offsetParent).map((x) => x.id);
all("#asm [data-from]").find((x) => x.textContent.includes("sqrt")).click();
seen.back = texts("#source .lit");
seen.hacked = "hacked" in window || document.images.length > 0;
document.body.replaceChildren(document.createElement("pre"));
document.body.firstChild.textContent = JSON.stringify(seen);
</script>"""


@pytest.fixture
def function(tmp_path):
    path = tmp_path / "mödel <b> 'x'.py"
    path.write_text(SOURCE)
    return f"{path}:model"


def test_show_prints_a_stage_plain_or_coloured(function, capsys):
    assert main(["show", function, *ARGUMENTS]) == 0
    plain = capsys.readouterr().out
    assert "scf.while" in plain and "tensor<?x?xf32>" in plain and "\033" not in plain
    assert main(["show", function, *ARGUMENTS, "--color", "always"]) == 0
    coloured = capsys.readouterr().out
    assert "\033[35mscf.while\033[0m" in coloured
    assert re.sub(r"\033\[\d+m", "", coloured) == plain


def test_show_takes_a_target_and_passes(function, capsys):
    assert main(["show", function, *ARGUMENTS, "--stage", "asm", "--target", "cortex-m4"]) == 0
    assert "vsqrt.f32" in capsys.readouterr().out
    assert main(["show", function, *ARGUMENTS, "--stage", "optimized", "--pass", "nope"]) == 1
    assert "the pass `nope` failed" in capsys.readouterr().err


def test_the_page_in_chromium(function, tmp_path):
    page = tmp_path / "page.html"
    assert main(["explore", function, *ARGUMENTS, "--pass", "cse", "-o", str(page)]) == 0
    text = page.read_text()
    assert not re.search(r"<[^>]*\b(src|href)=|url\(|@import", text)
    page.write_text(text.replace("</body>", OBSERVER + "</body>"))
    dom = tools.page_in_chromium(page.as_uri(), tmp_path / "profile")
    seen = json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", dom, re.DOTALL)[1]))
    assert seen["source"].splitlines() == SOURCE.splitlines()[3:]
    assert not seen["hacked"] and not seen["before"]
    for stage in set(STAGES) - {"loops"}:  # Machine code passes that by.
        assert "sqrt" in seen["7"][stage] and "sqrt" not in seen["8"][stage], stage
        assert "div" in seen["8"][stage], stage
    assert "?xf32" in seen["7"]["memory"]
    assert {"cse", "fuse", "bufferize", "code generation"} <= set(seen["times"].splitlines())
    assert seen["visible"] == ["asm"]
    assert seen["back"] == SOURCE.splitlines()[6]


@pytest.mark.parametrize("capture", ["auto", "trace"])
def test_a_notebook_gets_the_page_even_without_source(capture):
    lowered = barejax.jit(eval("lambda x: x * 2"), capture=capture).lower(np.ones(3))
    (inner,) = re.findall(r'^<iframe srcdoc="([^"<>]*)"', lowered._repr_html_())
    assert html.unescape(inner).startswith("<!DOCTYPE html>")
    assert "arith.mulf" in inner and "&amp;lt;lambda&amp;gt;" in inner
