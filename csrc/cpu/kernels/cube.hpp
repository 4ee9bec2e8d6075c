// The arithmetic of one step of the cube method. Vectors run along the slots, so every width rounds alike.
#pragma once

#include "cpu/kernels/simd.hpp"

namespace rankcore {
namespace {

void find_coordinates(const CubeBasis& basis, const int8_t* features) {
  for (int slot = 0; slot < basis.stride; slot += kDoubleWidth) {
    Doubles sum = widen(basis.inverse + slot);
    for (int k = 1; k < basis.totals; ++k) {
      sum += static_cast<double>(features[k - 1]) * widen(basis.inverse + k * basis.stride + slot);
    }
    write_to(basis.coordinates + slot, sum);
  }
}

void exchange_slot(const CubeBasis& shared_basis, int taken) {
  static constexpr double kLaneNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
  const CubeBasis basis = shared_basis;
  const double pivot = 1 / basis.coordinates[taken];
  for (int k = 0; k < basis.totals; ++k) {
    double* column = basis.inverse + k * basis.stride;
    const Doubles factor = column[taken] * pivot - Doubles{};
    for (int slot = 0; slot < basis.stride; slot += kDoubleWidth) {
      const Doubles reduced = widen(column + slot) - factor * widen(basis.coordinates + slot);
      write_to(column + slot, widen(kLaneNumbers) == static_cast<double>(taken - slot) ? factor : reduced);
    }
  }
}

CubeRoom room_to_move(const CubeBasis& basis, const double* chances) {
  const Doubles unlimited = __builtin_inf() - Doubles{};
  Doubles up = unlimited, down = unlimited;
  for (int slot = 0; slot < basis.stride; slot += kDoubleWidth) {
    const Doubles coordinate = widen(basis.coordinates + slot), rate = greater(coordinate, -coordinate);
    const Doubles chance = widen(chances + slot), room = coordinate > 0 ? chance : 1 - chance;
    up = lesser(up, rate > kCubeZero ? room / rate : unlimited);
    down = lesser(down, rate > kCubeZero ? (1 - room) / rate : unlimited);
  }
  CubeRoom least{up[0], down[0]};
  for (int lane = 1; lane < kDoubleWidth; ++lane) least = {lesser(least.up, up[lane]), lesser(least.down, down[lane])};
  return least;
}

}  // namespace
}  // namespace rankcore
