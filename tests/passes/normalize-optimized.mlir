// RUN: barejax opt %s --pass normalize-optimized --target aarch64-linux
//
// A user's pass after fusion may leave arithmetic on whole tensors, which the bufferizer does not
// read.

// CHECK: linalg.generic
// CHECK: arith.negf %{{.*}} : f32
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = arith.negf %x : tensor<8xf32>
  return %0 : tensor<8xf32>
}
