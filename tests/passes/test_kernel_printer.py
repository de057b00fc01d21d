"""`Kernel`s as text."""

import textwrap

from barejax.emit import ops
from barejax.mlir import ir
from barejax.pipeline.kernel.printer import format_kernels


def assert_prints(source, *expected):
    with ops.new_context(all_dialects=True), ir.Location.unknown():
        texts = format_kernels(ir.Module.parse(source))
    assert texts == [textwrap.dedent(text).strip() for text in expected]


def test_a_named_product_with_a_dynamic_size():
    source = """
    func.func @main(%a: tensor<?x32xf32>, %b: tensor<32x16xf32>, %c: tensor<?x16xf32>) {
      %0 = linalg.matmul ins(%a, %b : tensor<?x32xf32>, tensor<32x16xf32>)
                         outs(%c : tensor<?x16xf32>) -> tensor<?x16xf32>
      return
    }"""
    expected = """
    %0 = linalg.matmul
    for i < dim(%arg2, 0), j < 16:
      acc0 = %arg2[i, j]
      reduce k < 32:
        t0 = arith.mulf(%arg0[i, k], %arg1[k, j])
        t1 = arith.addf(acc0, t0)
        acc0 = t1
      %arg2[i, j] = acc0
    """
    assert_prints(source, expected)


def test_values_have_the_names_that_the_module_prints():
    source = """
    func.func @main(%x: tensor<2x3xf32>, %y: tensor<3x2xf32>, %z: tensor<f32>) {
      %t = linalg.transpose ins(%x : tensor<2x3xf32>) outs(%y : tensor<3x2xf32>)
                            permutation = [1, 0]
      %r = linalg.reduce { arith.maximumf } ins(%t : tensor<3x2xf32>) outs(%z : tensor<f32>)
                                            dimensions = [0, 1]
      return
    }"""
    transposition = """
    %transposed = linalg.transpose
    for i < 3, j < 2:
      %arg1[i, j] = %arg0[j, i]
    """
    reduction = """
    %reduced = linalg.reduce
    acc0 = %arg2[]
    reduce i < 3, j < 2:
      t0 = arith.maximumf(acc0, %transposed[i, j])
      acc0 = t0
    %arg2[] = acc0
    """
    assert_prints(source, transposition, reduction)


def generic(body):
    return f"""
    func.func @main(%x: memref<100xf32>, %out: memref<50xf32>, %n: index) {{
      linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}}
          outs(%out : memref<50xf32>) {{
      ^body(%old: f32):
        {body}
        linalg.yield %new : f32
      }}
      return
    }}"""


def test_indices_guards_constants_and_shared_operations():
    body = """
    %i = linalg.index 0 : index
    %c99 = arith.constant 99 : index
    %twice = arith.addi %i, %i : index
    %at = arith.subi %c99, %twice : index
    %inside = arith.cmpi slt, %i, %n : index
    %half = arith.constant 0.5 : f32
    %item = scf.if %inside -> f32 {
      %read = memref.load %x[%at] : memref<100xf32>
      scf.yield %read : f32
    } else {
      scf.yield %half : f32
    }
    %new = arith.mulf %item, %item : f32"""
    expected = """
    linalg.generic
    for i < 50:
      t0 = arith.cmpi slt(i, %arg2)
      t1 = arith.select(t0, (%arg0[-2*i + 99] if t0 else 0), 0.5)
      t2 = arith.mulf(t1, t1)
      %arg1[i] = t2
    """
    assert_prints(generic(body), expected)


def test_an_operation_with_effects_is_not_a_kernel():
    body = "memref.store %old, %x[%n] : memref<100xf32>\n%new = arith.negf %old : f32"
    assert_prints(generic(body), "linalg.generic\n(is not a kernel)")
