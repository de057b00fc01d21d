// RUN: barejax opt %s --pass bufferize --target aarch64-linux
//
// `x[i] = v`, on an argument that the function updates. The old value is dead, so this is one store
// and no copy. The last argument is the workspace.

// CHECK: func.func @main(%arg0: memref<100xf32>, {{.*}}, %arg3: memref<?xi8>)
// CHECK-NOT: memref.{{alloc|copy}}
// CHECK: memref.store %{{.*}}, %arg0[%{{.*}}]
// CHECK-NEXT: return
func.func @main(%x: tensor<100xf32>, %i: index, %v: f32) -> tensor<100xf32>
    attributes {barejax.updates = array<i64: 0>} {
  %0 = tensor.insert %v into %x[%i] : tensor<100xf32>
  return %0 : tensor<100xf32>
}
