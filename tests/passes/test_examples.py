"""Each pass does what its `.mlir` file says. The RUN line there is a command that you can type."""

import argparse
import shlex
from pathlib import Path

import pytest
from filecheck.matcher import Matcher
from filecheck.options import Options as CheckOptions

from barejax.backend.host import host_target
from barejax.backend.targets import find_target
from barejax.cli import opt
from barejax.core.options import Options
from barejax.driver.opt import run_passes
from barejax.pipeline import selection, stages

EXAMPLES = sorted(Path(__file__).parent.glob("*.mlir"))
each_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)


def passes_its_checks(example, folder, without=None):
    text, parser = example.read_text(), argparse.ArgumentParser()
    opt.add_arguments(parser)
    command = parser.parse_args(
        shlex.split(text.splitlines()[0].removeprefix("// RUN: barejax opt"))
    )
    names = [name for name in command.passes[0].split(",") if name != without]
    target = find_target(command.target) if command.target else host_target()
    options = Options(target, threaded=not command.target)
    result = run_passes(text, names, options, command.print_kernels)
    assert result.notes == []
    print(result.text)
    output = folder / "output.mlir"
    output.write_text(result.text)
    return Matcher.from_opts(CheckOptions(str(example), str(output))).run() == 0


def test_every_pass_has_an_example():
    assert {path.stem for path in EXAMPLES} == {*selection.builtin_passes(), *stages.PARTS}


def test_every_pass_is_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    assert [path.stem for path in EXAMPLES if f"`{path.stem}`" not in page] == []


@each_example
def test_the_output_is_as_checked(example, tmp_path):
    assert passes_its_checks(example, tmp_path)


@each_example
def test_the_checks_fail_without_the_pass(example, tmp_path, monkeypatch):
    if example.stem in stages.PARTS:
        monkeypatch.setenv(selection.DISABLE_VARIABLE, example.stem)
    assert not passes_its_checks(example, tmp_path, without=example.stem)
