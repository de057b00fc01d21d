// RUN: barejax opt %s --pass normalize-tensors --target aarch64-linux
//
// A user's pass may leave an `scf.forall`, as upstream's tiling does. Our passes read `scf.for`.

// CHECK-NOT: scf.forall
// CHECK: scf.for %[[I:.*]] = %c0
// CHECK: tensor.insert_slice %arg0 into %{{.*}}[%[[I]], 0]
func.func @main(%row: tensor<8xf32>, %x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = scf.forall (%i) in (4) shared_outs(%out = %x) -> tensor<4x8xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %row into %out[%i, 0] [1, 8] [1, 1]
        : tensor<8xf32> into tensor<4x8xf32>
    }
  }
  return %0 : tensor<4x8xf32>
}
