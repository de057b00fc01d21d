// RUN: barejax opt %s --pass plan-memory --target aarch64-linux
//
// The small array goes on the stack. The two large ones are never live together, so they share the
// start of the workspace, which needs 40,000 bytes.

// CHECK: memref.alloca() {{.*}}: memref<4xf32>
// CHECK: memref.view %arg1[%c0{{.*}}][] : memref<?xi8> to memref<10000xf32>
// CHECK: memref.view %arg1[%c0{{.*}}][] : memref<?xi8> to memref<5000xf32>
// CHECK: func.func @workspace_size
// CHECK: arith.constant 40000
func.func @main(%x: memref<f32>, %workspace: memref<?xi8>)
    attributes {barejax.inputs = 1, barejax.results = array<i64>} {
  %v = memref.load %x[] : memref<f32>
  %small = memref.alloc() : memref<4xf32>
  linalg.fill ins(%v : f32) outs(%small : memref<4xf32>)
  %first = memref.alloc() : memref<10000xf32>
  linalg.fill ins(%v : f32) outs(%first : memref<10000xf32>)
  %second = memref.alloc() : memref<5000xf32>
  linalg.fill ins(%v : f32) outs(%second : memref<5000xf32>)
  return
}
