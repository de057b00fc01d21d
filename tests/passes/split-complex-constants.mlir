// RUN: barejax opt %s --pass split-complex-constants --target aarch64-linux
//
// The constant is stored as pairs of reals, and a kernel joins them.

// CHECK: arith.constant {{.*}} : tensor<2x2xf32>
// CHECK: linalg.generic
// CHECK: complex.create
func.func @main() -> tensor<2xcomplex<f32>> {
  %0 = arith.constant dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>>
  return %0 : tensor<2xcomplex<f32>>
}
