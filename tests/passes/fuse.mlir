// RUN: barejax opt %s --pass generalize,fuse --target aarch64-linux --print-kernels
//
// `exp(x[10:60]) + y` becomes one kernel. Neither the slice nor the exponential is stored.

// CHECK-NOT: tensor.extract_slice
// CHECK: for i < 50:
// CHECK-NEXT: t0 = math.exp(%arg0[i + 10])
// CHECK-NEXT: t1 = arith.addf(t0, %arg1[i])
// CHECK-NEXT: %{{.*}}[i] = t1
func.func @main(%x: tensor<100xf32>, %y: tensor<50xf32>) -> tensor<50xf32> {
  %0 = tensor.extract_slice %x[10] [50] [1] : tensor<100xf32> to tensor<50xf32>
  %1 = math.exp %0 : tensor<50xf32>
  %2 = arith.addf %1, %y : tensor<50xf32>
  return %2 : tensor<50xf32>
}
