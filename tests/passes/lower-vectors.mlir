// RUN: barejax opt %s --pass lower-vectors --target aarch64-linux
//
// LLVM's vectors have one axis, so a read of two rows becomes a read of each.

// CHECK-COUNT-2: vector.transfer_read {{.*}}, vector<4xf32>
func.func @rows(%x: memref<8x4xf32>, %i: index) -> vector<2x4xf32> {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0.0 : f32
  %0 = vector.transfer_read %x[%i, %c0], %pad {in_bounds = [true, true]}
    : memref<8x4xf32>, vector<2x4xf32>
  return %0 : vector<2x4xf32>
}
