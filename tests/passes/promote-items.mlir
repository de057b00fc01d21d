// RUN: barejax opt %s --pass promote-items --target aarch64-linux
//
// `x[0] += x[i]` for `i` from 1: the loop never reads `x[0]` as `x[i]`, so it carries that item.

// CHECK: %[[FIRST:.*]] = tensor.extract %arg0[%c0]
// CHECK: scf.for {{.*}} = %[[FIRST]])
// CHECK-NOT: tensor.insert
// CHECK: scf.yield
// CHECK: tensor.insert
func.func @main(%x: tensor<100xf32>) -> tensor<100xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 100 : index
  %0 = scf.for %i = %c1 to %n step %c1 iter_args(%array = %x) -> tensor<100xf32> {
    %sum = tensor.extract %array[%c0] : tensor<100xf32>
    %item = tensor.extract %array[%i] : tensor<100xf32>
    %next = arith.addf %sum, %item : f32
    %new = tensor.insert %next into %array[%c0] : tensor<100xf32>
    scf.yield %new : tensor<100xf32>
  }
  return %0 : tensor<100xf32>
}
