// RUN: barejax opt %s --pass generalize,put-channels-last --target cortex-m4
//
// The product sums over the first axis of the doubled array, which is therefore stored transposed.

// CHECK: tensor.empty() : tensor<20x16xi8>
// CHECK: linalg.generic {{.*}} ins(%arg1, %{{.*}} : tensor<8x16xi8>, tensor<20x16xi8>)
func.func @main(%x: tensor<16x20xi8>, %w: tensor<8x16xi8>, %c: tensor<8x20xi32>) -> tensor<8x20xi32> {
  %room = tensor.empty() : tensor<16x20xi8>
  %doubled = linalg.add ins(%x, %x : tensor<16x20xi8>, tensor<16x20xi8>)
                        outs(%room : tensor<16x20xi8>) -> tensor<16x20xi8>
  %sums = linalg.matmul ins(%w, %doubled : tensor<8x16xi8>, tensor<16x20xi8>)
                        outs(%c : tensor<8x20xi32>) -> tensor<8x20xi32>
  return %sums : tensor<8x20xi32>
}
