// RUN: barejax opt %s --pass canonicalize,unwrap-stores --target aarch64-linux
//
// Two stores to one slice, with a read between. Unwrapped, `canonicalize` would make the second an
// update of %x, which would then have to be copied for the first.

// CHECK-NOT: scf.execute_region
// CHECK: %[[FIRST:.*]] = tensor.insert_slice %arg1 into %arg0[0] [4] [1] {barejax.store}
// CHECK: tensor.extract %[[FIRST]]
// CHECK-NOT: scf.execute_region
// CHECK: tensor.insert_slice %arg2 into %[[FIRST]][0] [4] [1] {barejax.store}
func.func @main(%x: tensor<1000xf32>, %a: tensor<4xf32>, %b: tensor<4xf32>, %i: index)
    -> (f32, tensor<1000xf32>) {
  %first = scf.execute_region -> tensor<1000xf32> no_inline {
    %0 = tensor.insert_slice %a into %x[0] [4] [1] : tensor<4xf32> into tensor<1000xf32>
    scf.yield %0 : tensor<1000xf32>
  } {barejax.store}
  %item = tensor.extract %first[%i] : tensor<1000xf32>
  %second = scf.execute_region -> tensor<1000xf32> no_inline {
    %0 = tensor.insert_slice %b into %first[0] [4] [1] : tensor<4xf32> into tensor<1000xf32>
    scf.yield %0 : tensor<1000xf32>
  } {barejax.store}
  return %item, %second : f32, tensor<1000xf32>
}
