// Kernels on some probes' offsets from the first of them, from which the default method finds its factors.
#pragma once

#include "cpu/kernels/subspace.hpp"

namespace rankcore {
namespace {

// Writes a tile of offsets, each row times its factor, with columns `stride` apart. `first` gets the first probe's
// losses.
RANKCORE_INLINE void load_offsets(const Offsets& offsets, RowSet rows, int64_t position, const double* factors,
                                  double* tile, int stride, Doubles* first) {
  const int count = offsets.count;
  const double scale = offsets.matrix.scale, shift = offsets.matrix.shift;
  gather(offsets.matrix, rows, position, count, [&](int k) { return offsets.probes[k]; }, tile, stride);
  for (int p = 0; p < kDoubleParts; ++p) {
    double* const cells = tile + p * kDoubleWidth;
    const Doubles pivot = first[p] = widen(cells) * scale - shift, factor = widen(factors + p * kDoubleWidth);
    for (int at = 0; at < count * stride; at += stride) {
      write_to(cells + at, (widen(cells + at) * scale - shift - pivot) * factor);
    }
  }
}

void add_offset_gram(const Offsets& offsets, RowSet rows, const double* shares, double* gram, double* work) {
  const auto fill = [&](int64_t position, double* cells) {
    double roots[kTileRows];
    for (int lane = 0; lane < kTileRows; ++lane)
      roots[lane] = square_root(shares[lesser(position + lane, rows.count - 1)]);
    Doubles first[kDoubleParts];
    load_offsets(offsets, rows, position, roots, cells, kGramColumnStride, first);
  };
  add_gram_of(rows.count, offsets.count, gram, work, fill, [](int64_t) { return ByteRun{}; });
}

void project_offsets(const Offsets& offsets, RowSet rows, const double* emphasis, const double* directions, int count,
                     double* results, int64_t stride, double* tile) {
  double ones[kTileRows];
  for (double& one : ones) one = 1;
  for (int64_t position = 0; position < rows.count; position += kTileRows) {
    const auto store = [&](int result, const Doubles* values) {
      store_first(results + result * stride + position, values, rows.count - position);
    };
    Doubles first[kDoubleParts], squares[kDoubleParts] = {};
    load_offsets(offsets, rows, position, ones, tile, kTileRows, first);
    for (int k = 0; k < offsets.count; ++k) {
      for (int p = 0; p < kDoubleParts; ++p) {
        const Doubles cells = widen(tile + k * kTileRows + p * kDoubleWidth);
        squares[p] += cells * cells * emphasis[k];
      }
    }
    store(0, first);
    store(1, squares);
    multiply_tile(directions, count, offsets.count, false, tile,
                  [&](int direction, const Doubles* products) { store(2 + direction, products); });
  }
}

}  // namespace
}  // namespace rankcore
