"""Faults in MLIR and LLVM that we steer round.

Each has a test of the right answer, and one that fails once upstream has mended the fault, when
the workaround can go.
"""

import numpy as np
import pytest
from against_xla import check
from jax import lax

import barejax
from barejax.emit import ops
from barejax.mlir import ir, passmanager


def test_the_gradient_of_a_strided_slice_lands_on_the_items_that_were_read():
    slope = barejax.grad(lambda x: (x[::2][1:] ** 2).sum())(np.arange(1, 9, dtype=np.float32))
    assert slope.tolist() == [0, 0, 6, 0, 10, 0, 14, 0]


@pytest.mark.parametrize("edges", [(1, 1), (2, 0), (0, 3)])
def test_a_padding_that_is_then_dilated(edges):
    def fn(x):
        padded = lax.pad(x, 0.0, [(*edges, 0), (1, 2, 0)])
        return lax.pad(padded, 0.0, [(0, 0, 1), (1, 0, 2)])

    check(fn, np.arange(1, 13, dtype=np.float32).reshape(3, 4))


def test_canonicalize_still_folds_a_padding_into_a_fill_without_its_stride():
    text = """
    func.func @f(%x: tensor<3xf32>, %zero: f32) -> tensor<9xf32> {
      %padded = tensor.pad %x low[1] high[1] {
      ^bb0(%i: index):
        tensor.yield %zero : f32
      } : tensor<3xf32> to tensor<5xf32>
      %empty = tensor.empty() : tensor<9xf32>
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<9xf32>) -> tensor<9xf32>
      %spread = tensor.insert_slice %padded into %zeros[0] [5] [2]
        : tensor<5xf32> into tensor<9xf32>
      return %spread : tensor<9xf32>
    }"""
    with ops.new_context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse("builtin.module(canonicalize)").run(module.operation)
        assert "[1] [3] [2]" in str(module)  # The right offset is 2.
