// RUN: barejax opt %s --pass narrow-constants --target cortex-m4
//
// Each item of this table fits in a byte.

// CHECK: arith.constant {{.*}} : tensor<6xi8>
// CHECK: arith.extui
func.func @main(%k: index) -> i64 {
  %table = arith.constant dense<[0, 7, 200, 255, 3, 9]> : tensor<6xi64>
  %item = tensor.extract %table[%k] : tensor<6xi64>
  return %item : i64
}
