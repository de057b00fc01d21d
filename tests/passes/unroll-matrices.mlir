// RUN: barejax opt %s --pass generalize,unroll-matrices --target cortex-m4
//
// A product with a matrix of mostly zeros and ones becomes a few scalar operations. `0 * x` is not
// zero for every `x`, so the loops remain for the case that something is not finite.

// CHECK: %[[FINITE:.*]] = arith.cmpf ord
// CHECK: scf.if %[[FINITE]]
// CHECK: } else {
// CHECK: linalg.generic
// CHECK: tensor.from_elements
!matrix = tensor<3x3xf32>
func.func @main(%x: !matrix) -> !matrix {
  %f = arith.constant dense<[[1.0, 0.5, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]> : !matrix
  %zeros = arith.constant dense<0.0> : !matrix
  %0 = linalg.matmul ins(%f, %x : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  %1 = linalg.matmul ins(%0, %f : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  return %1 : !matrix
}
