// RUN: barejax opt %s --pass shift-in-place,bufferize --target cortex-m4
//
// `window[:-1] = window[1:]` moves one row after another, and needs no second array.

// CHECK-NOT: memref.alloc
// CHECK: scf.for
// CHECK: memref.copy {{.*}} : memref<1x40xf32
func.func @main(%window: tensor<49x40xf32>) -> tensor<49x40xf32> {
  %rows = tensor.extract_slice %window[1, 0] [48, 40] [1, 1] : tensor<49x40xf32> to tensor<48x40xf32>
  %moved = tensor.insert_slice %rows into %window[0, 0] [48, 40] [1, 1]
    : tensor<48x40xf32> into tensor<49x40xf32>
  return %moved : tensor<49x40xf32>
}
