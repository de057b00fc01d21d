// RUN: barejax opt %s --pass generalize --target aarch64-linux
//
// A named operation and arithmetic on whole tensors both become `linalg.generic`.

// CHECK: linalg.generic {{.*}} iterator_types = ["parallel", "reduction"]
// CHECK: arith.mulf
// CHECK: linalg.generic {{.*}} iterator_types = ["parallel"]
// CHECK: math.tanh %{{.*}} : f32
func.func @main(%w: tensor<8x16xf32>, %x: tensor<16xf32>, %b: tensor<8xf32>) -> tensor<8xf32> {
  %0 = linalg.matvec ins(%w, %x : tensor<8x16xf32>, tensor<16xf32>)
                     outs(%b : tensor<8xf32>) -> tensor<8xf32>
  %1 = math.tanh %0 : tensor<8xf32>
  return %1 : tensor<8xf32>
}
