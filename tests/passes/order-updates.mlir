// RUN: barejax opt %s --pass order-updates --target aarch64-linux
//
// A swap reads both items before it stores one. An update of the same item starts from the last.

// CHECK: tensor.extract %arg0[%arg2]
// CHECK: tensor.extract %arg0[%arg1]
// CHECK: %[[FIRST:.*]] = tensor.insert %{{.*}} into %arg0[%arg1]
// CHECK: %[[SECOND:.*]] = tensor.insert %{{.*}} into %[[FIRST]][%arg2]
// CHECK: tensor.insert %{{.*}} into %[[SECOND]][%arg2]
func.func @main(%x: tensor<1000xf32>, %i: index, %j: index) -> tensor<1000xf32> {
  %right = tensor.extract %x[%j] : tensor<1000xf32>
  %first = tensor.insert %right into %x[%i] : tensor<1000xf32>
  %left = tensor.extract %x[%i] : tensor<1000xf32>
  %second = tensor.insert %left into %first[%j] : tensor<1000xf32>
  %read = tensor.extract %second[%i] : tensor<1000xf32>
  %third = tensor.insert %read into %first[%j] : tensor<1000xf32>
  return %third : tensor<1000xf32>
}
