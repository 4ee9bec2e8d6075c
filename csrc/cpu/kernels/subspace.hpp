// Kernels on the rows centred over the probes. They work in double, since a Gram matrix squares the condition number.
#pragma once

#include "cpu/kernels/tile.hpp"

namespace rankcore {
namespace {

constexpr int kDoubleParts = kTileRows / kDoubleWidth;

// Writes a tile, less each row's mean. Its columns are `stride` apart.
RANKCORE_INLINE void centre_tile(const float* tile, int columns, double* centred, int stride) {
  Doubles means[kDoubleParts] = {};
  for (int k = 0; k < columns; ++k) {
    for (int p = 0; p < kDoubleParts; ++p) means[p] += widen(tile + k * kTileRows + p * kDoubleWidth);
  }
  for (auto& mean : means) mean /= static_cast<double>(columns);
  for (int k = 0; k < columns; ++k) {
    for (int p = 0; p < kDoubleParts; ++p) {
      write_to(centred + k * stride + p * kDoubleWidth, widen(tile + k * kTileRows + p * kDoubleWidth) - means[p]);
    }
  }
}

// An inner product is summed in this many interleaved parts on every instruction set.
constexpr int kProductLanes = 8, kProductParts = kProductLanes / kDoubleWidth;

// Adds the upper half of the lanes to the lower, until one is left.
RANKCORE_INLINE double folded(const double (&lanes)[kProductLanes]) {
  using Pair = double __attribute__((vector_size(16)));
  const auto pair = [&](int at) { return read_as<Pair>(lanes + at); };
  const Pair sums = (pair(0) + pair(4)) + (pair(2) + pair(6));
  return sums[0] + sums[1];
}

// Adds the inner products of columns of `count` rows to the lower triangle, in blocks that fill the registers.
// Meanwhile prefetches the next rows, or memory would stand idle.
RANKCORE_INLINE void add_inner_products(const double* cells, int count, int columns, double* gram, ByteRun next) {
  constexpr int kHeight = kGramBlock, kBreadth = kWidth == 16 ? kGramBlock : kGramBlock / 2;
  const int stride = gram_side(columns);
  for (int i = 0; i < columns; i += kHeight) {
    for (int j = 0; j < i + kHeight; j += kBreadth) {
      alignas(64) double lanes[kHeight * kBreadth][kProductLanes];
      for (int part = 0; part < kProductParts; ++part) {
        Doubles sums[kHeight * kBreadth] = {};
        const double *left = cells + i * kGramColumnStride, *right = cells + j * kGramColumnStride;
        for (int row = part * kDoubleWidth; row < count; row += kProductLanes) {
          next.prefetch_line();
#pragma GCC unroll 16
          for (int k = 0; k < kHeight * kBreadth; ++k) {
            sums[k] += widen(left + k / kBreadth * kGramColumnStride + row) *
                       widen(right + k % kBreadth * kGramColumnStride + row);
          }
        }
#pragma GCC unroll 16
        for (int k = 0; k < kHeight * kBreadth; ++k) write_to(lanes[k] + part * kDoubleWidth, sums[k]);
      }
#pragma GCC unroll 16
      for (int k = 0; k < kHeight * kBreadth; ++k) {
        gram[(i + k / kBreadth) * stride + j + k % kBreadth] += folded(lanes[k]);
      }
    }
  }
}

// `fill(position, cells)` writes the tile at a position, with its columns kGramColumnStride apart.
template <class Fill, class Upcoming>
RANKCORE_INLINE void add_gram_of(int64_t rows, int columns, double* gram, double* work, Fill fill, Upcoming upcoming) {
  memset(work + columns * kGramColumnStride, 0, sizeof(double) * (gram_side(columns) - columns) * kGramColumnStride);
  for (int64_t start = 0; start < rows; start += kGramRows) {
    const int count = static_cast<int>(lesser<int64_t>(kGramRows, rows - start));
    for (int first = 0; first < count; first += kTileRows) fill(start + first, work + first);
    // The lanes past the end repeat the last row.
    for (int row = count; row % kProductLanes; ++row) {
      for (int k = 0; k < columns; ++k) work[k * kGramColumnStride + row] = 0;
    }
    add_inner_products(work, count, columns, gram, upcoming(start + kGramRows));
  }
}

void add_gram(const Matrix& matrix, RowSet rows, double* gram, float* scratch, double* work) {
  TileLoader loader(matrix, rows, scratch);
  const auto fill = [&](int64_t position, double* cells) {
    centre_tile(loader.load(position), matrix.columns, cells, kGramColumnStride);
  };
  add_gram_of(rows.count, matrix.columns, gram, work, fill,
              [&](int64_t next) { return loader.bytes(next, kGramRows); });
}

// A tile times `kRows` rows of a matrix, from column `first` on. Calls `take(row, products)` for each row in turn.
template <int kRows, class Take>
RANKCORE_INLINE void multiply_rows(const double* matrix, int row, int first, int columns, const double* tile,
                                   Take take) {
  Doubles sums[kRows][kDoubleParts] = {};
  for (int k = first; k < columns; ++k) {
    for (int p = 0; p < kDoubleParts; ++p) {
      const Doubles cells = widen(tile + k * kTileRows + p * kDoubleWidth);
      for (int i = 0; i < kRows; ++i) sums[i][p] += cells * matrix[(row + i) * columns + k];
    }
  }
  for (int i = 0; i < kRows; ++i) take(row + i, sums[i]);
}

// Several rows share each load of the tile. The zeros of an upper `triangular` matrix are mostly skipped.
template <class Take>
RANKCORE_INLINE void multiply_tile(const double* matrix, int rows, int columns, bool triangular, const double* tile,
                                   Take take) {
  constexpr int kRows = kWidth / 4;
  int row = 0;
  for (; row + kRows <= rows; row += kRows) multiply_rows<kRows>(matrix, row, triangular * row, columns, tile, take);
  for (; row < rows; ++row) multiply_rows<1>(matrix, row, triangular * row, columns, tile, take);
}

void squared_lengths(const Matrix& matrix, RowSet rows, const double* factor, int rank, float* lengths, float* scratch,
                     double* centred) {
  const int columns = matrix.columns;
  TileLoader loader(matrix, rows, scratch);
  for (int64_t position = 0; position < rows.count; position += kTileRows) {
    centre_tile(loader.load(position), columns, centred, kTileRows);
    Doubles total[kDoubleParts] = {};
    multiply_tile(factor, rank, columns, true, centred, [&](int, const Doubles* products) {
      for (int p = 0; p < kDoubleParts; ++p) total[p] += products[p] * products[p];
    });
    float narrowed[kTileRows];
    for (int p = 0; p < kDoubleParts; ++p) store_narrowed(narrowed + p * kDoubleWidth, total[p]);
    store_first(lengths + position, narrowed, rows.count - position);
  }
}

}  // namespace
}  // namespace rankcore
