// RUN: barejax opt %s --pass generalize,bufferize,plan-memory,lower-signature,vectorize --target aarch64-linux
//
// The kernel becomes a loop over vectors of the target's width, here four floats.

// CHECK-NOT: linalg.generic
// CHECK: scf.for
// CHECK: llvm.load {{.*}} -> vector<4xf32>
// CHECK: arith.addf {{.*}} : vector<4xf32>
// CHECK: llvm.store
func.func @main(%x: tensor<1024xf32>, %y: tensor<1024xf32>) -> tensor<1024xf32> {
  %0 = arith.addf %x, %y : tensor<1024xf32>
  return %0 : tensor<1024xf32>
}
