// RUN: barejax opt %s --pass apply-strides --target aarch64-linux
//
// The module asks for both arguments in Fortran order. The first takes that layout, and so do its
// row and the reshape that splits its second axis. The other is flattened, which only contiguous
// memory allows, so it keeps its type and the caller must pass a copy.

// CHECK: @main(%arg0: memref<4x6xf32, strided<[1, ?]>>, %arg1: memref<4x6xf32>,
// CHECK: memref.subview %arg0{{.*}} to memref<6xf32, strided<[?], offset: 2>>
// CHECK: memref.reinterpret_cast %arg0 {{.*}} to memref<4x2x3xf32, strided<[1, ?, ?]>>
// CHECK: memref.reinterpret_cast %arg1 {{.*}} to memref<24xf32>
module attributes {barejax.strides = [strided<[1, ?]>, strided<[1, ?]>]} {
  func.func @main(%a: memref<4x6xf32>, %b: memref<4x6xf32>, %workspace: memref<?xi8>)
      attributes {barejax.inputs = 2, barejax.results = array<i64>} {
    %zero = arith.constant 0.0 : f32
    %one = arith.constant 1 : index
    %row = memref.subview %a[2, 0] [1, 6] [1, 1]
        : memref<4x6xf32> to memref<6xf32, strided<[1], offset: 12>>
    linalg.fill ins(%zero : f32) outs(%row : memref<6xf32, strided<[1], offset: 12>>)
    %split = memref.reinterpret_cast %a to offset: [0], sizes: [4, 2, 3], strides: [6, 3, 1]
        : memref<4x6xf32> to memref<4x2x3xf32>
    memref.store %zero, %split[%one, %one, %one] : memref<4x2x3xf32>
    %flat = memref.reinterpret_cast %b to offset: [0], sizes: [24], strides: [1]
        : memref<4x6xf32> to memref<24xf32>
    memref.store %zero, %flat[%one] : memref<24xf32>
    return
  }
}
