// RUN: barejax opt %s --pass reorder-sums --target aarch64-linux
//
// `if x[i] > 0: sum += x[i]` becomes one sum of `x[i]` or zero, which LLVM may reorder.

// CHECK: arith.select
// CHECK-NEXT: arith.addf {{.*}} fastmath<reassoc>
func.func @main(%x: tensor<100xf32>, %start: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 100 : index
  %zero = arith.constant 0.0 : f32
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %start) -> f32 {
    %item = tensor.extract %x[%i] : tensor<100xf32>
    %is_positive = arith.cmpf ogt, %item, %zero : f32
    %more = arith.addf %sum, %item : f32
    %next = arith.select %is_positive, %more, %sum : f32
    scf.yield %next : f32
  }
  return %0 : f32
}
