// RUN: barejax opt %s --pass generalize,fold-constants --target cortex-m4
//
// SMLAD takes neighbouring items of each operand, so the weights are stored transposed.

// CHECK: arith.constant dense<{{..}}1, 3, 5, 7], [2, 4, 6, 8]]> : tensor<2x4xi8>
func.func @main(%x: tensor<4xi8>) -> tensor<2xi32> {
  %w = arith.constant dense<[[1, 2], [3, 4], [5, 6], [7, 8]]> : tensor<4x2xi8>
  %zero = arith.constant 0 : i32
  %room = tensor.empty() : tensor<2xi32>
  %zeros = linalg.fill ins(%zero : i32) outs(%room : tensor<2xi32>) -> tensor<2xi32>
  %sums = linalg.vecmat ins(%x, %w : tensor<4xi8>, tensor<4x2xi8>) outs(%zeros : tensor<2xi32>)
    -> tensor<2xi32>
  return %sums : tensor<2xi32>
}
