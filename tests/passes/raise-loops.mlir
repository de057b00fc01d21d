// RUN: barejax opt %s --pass raise-loops --target aarch64-linux --print-kernels
//
// `for i in range(1000): y[i] = exp(x[i])` has independent iterations, so it becomes a kernel.

// CHECK-NOT: scf.for
// CHECK: for i < 1000:
// CHECK-NEXT: t0 = math.exp(%arg0[i])
func.func @main(%x: tensor<1000xf32>, %y: tensor<1000xf32>) -> tensor<1000xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 1000 : index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%old = %y) -> tensor<1000xf32> {
    %item = tensor.extract %x[%i] : tensor<1000xf32>
    %power = math.exp %item : f32
    %new = tensor.insert %power into %old[%i] : tensor<1000xf32>
    scf.yield %new : tensor<1000xf32>
  }
  return %0 : tensor<1000xf32>
}
