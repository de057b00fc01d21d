// RUN: barejax opt %s --pass unroll-loops --target aarch64-linux
//
// The loop over two coordinates is written out, which leaves the loop over points the innermost.

// CHECK: scf.for
// CHECK-NOT: scf.for
// CHECK: arith.addf
// CHECK: arith.addf
func.func @main(%x: tensor<100x2xf32>, %start: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %n = arith.constant 100 : index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%outer = %start) -> f32 {
    %1 = scf.for %k = %c0 to %c2 step %c1 iter_args(%sum = %outer) -> f32 {
      %item = tensor.extract %x[%i, %k] : tensor<100x2xf32>
      %next = arith.addf %sum, %item : f32
      scf.yield %next : f32
    }
    scf.yield %1 : f32
  }
  return %0 : f32
}
