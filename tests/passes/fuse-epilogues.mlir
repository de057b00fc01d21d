// RUN: barejax opt %s --pass generalize,fuse,fuse-epilogues --target cortex-m4 --print-kernels
//
// Each sum is narrowed as soon as it is complete, so no array of `i32` is left.

// CHECK-NOT: tensor<8xi32>
// CHECK: reduce j < 16:
// CHECK: t{{.}} = arith.trunci(acc0) to i8
func.func @main(%x: tensor<16xi8>, %w: tensor<16x8xi8>) -> tensor<8xi8> {
  %zero = arith.constant 0 : i32
  %room = tensor.empty() : tensor<8xi32>
  %zeros = linalg.fill ins(%zero : i32) outs(%room : tensor<8xi32>) -> tensor<8xi32>
  %sums = linalg.vecmat ins(%x, %w : tensor<16xi8>, tensor<16x8xi8>) outs(%zeros : tensor<8xi32>)
    -> tensor<8xi32>
  %bytes = arith.trunci %sums : tensor<8xi32> to tensor<8xi8>
  return %bytes : tensor<8xi8>
}
