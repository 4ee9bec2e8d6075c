// Dot products of points, fused with what is done to them, so that no block of similarities is ever stored.
#pragma once

#include "cpu/kernels/simd.hpp"

namespace rankcore {
namespace {

static_assert(kPanelPoints == kTileRows);

RANKCORE_INLINE Floats product_of(Floats dot, float offset, bool squares) {
  return squares ? multiply_add(dot, dot, offset - Floats{}) : dot + offset;
}

// Vector `index` of consecutive panels, in one dimension.
RANKCORE_INLINE Floats panel_vector(const float* panels, int dimensions, int index, int dimension) {
  const int64_t panel = index / Lanes::kParts;
  return read_as<Floats>(panels + (panel * dimensions + dimension) * kPanelPoints + index % Lanes::kParts * kWidth);
}

// `rows` is [dimension][row]. Each lane adds its points in the same order on every instruction set.
void add_excesses(const PanelRun& run, const float* rows, const float* offsets, double* sums) {
  constexpr int kVectors = kWidth == 16 ? kPanelGroup : 2;  // As many as there are registers for.
  Floats totals[kProductRows][Lanes::kParts] = {};
  for (int point = 0; point < run.points; point += kVectors * kWidth) {
    const int lane = point % kPanelPoints;
    const float* panels = run.panels + int64_t{point - lane} * run.dimensions + lane;
    Floats dots[kProductRows][kVectors] = {};
    int dimension = 0;
    do {
      Floats points[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) points[v] = panel_vector(panels, run.dimensions, v, dimension);
#pragma GCC unroll 6
      for (int row = 0; row < kProductRows; ++row) {
        const Floats cell = rows[dimension * kProductRows + row] - Floats{};
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) dots[row][v] = multiply_add(cell, points[v], dots[row][v]);
      }
    } while (++dimension < run.dimensions);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const Floats floor = read_as<Floats>(run.floors + point + v * kWidth);
      const Floats cap = read_as<Floats>(run.caps + point + v * kWidth);
#pragma GCC unroll 6
      for (int row = 0; row < kProductRows; ++row) {
        const Floats excess = product_of(dots[row][v], offsets[row], run.squares) - floor;
        totals[row][(lane / kWidth + v) % Lanes::kParts] += lesser(greater(excess, Floats{}), cap);
      }
    }
  }
  for (int row = 0; row < kProductRows; ++row) {
    float lanes[kPanelPoints];
    memcpy(lanes, totals[row], sizeof lanes);
    for (int half = kPanelPoints / 2; half > 0; half /= 2) {
      for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
    }
    sums[row] += lanes[0];
  }
}

int points_in_excess(const PanelRun& run, const float* row, float offset, int* found) {
  constexpr int kVectors = kWidth == 4 ? 8 : kPanelGroup * Lanes::kParts;
  int count = 0;
  for (int point = 0; point < run.points; point += kVectors * kWidth) {
    const float* panels = run.panels + int64_t{point} * run.dimensions;
    Floats dots[kVectors] = {};
    for (int dimension = 0; dimension < run.dimensions; ++dimension) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v)
        dots[v] = multiply_add(row[dimension] - Floats{}, panel_vector(panels, run.dimensions, v, dimension), dots[v]);
    }
    uint64_t mask = 0;
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Floats floor = read_as<Floats>(run.floors + point + v * kWidth);
      mask |= at_least_mask(product_of(dots[v], offset, run.squares) - floor, 0) << v * kWidth;
    }
    for (; mask; mask &= mask - 1) found[count++] = point + __builtin_ctzll(mask);
  }
  return count;
}

// Sums in eight interleaved parts on every instruction set, and is symmetric in the two points.
template <class Cell, bool kUnitVectors>
RANKCORE_INLINE double similarity_of(const Cell* a, const Cell* b, int dimensions, double ceiling) {
  constexpr int kParts = 8;
  const auto term = [](auto x, auto y) { return kUnitVectors ? x * y : (x - y) * (x - y); };
  Doubles parts[kParts / kDoubleWidth] = {};
  int dimension = 0;
  for (; dimension + kParts <= dimensions; dimension += kParts) {
#pragma GCC unroll 4
    for (int at = 0; at < kParts; at += kDoubleWidth)
      parts[at / kDoubleWidth] += term(widen(a + dimension + at), widen(b + dimension + at));
  }
  using Pair = double __attribute__((vector_size(16)));
  Pair pairs[kParts / 2];
  memcpy(pairs, parts, sizeof pairs);
  const Pair halves = (pairs[0] + pairs[2]) + (pairs[1] + pairs[3]);
  double sum = halves[0] + halves[1];
  for (; dimension < dimensions; ++dimension) sum += term(double{a[dimension]}, double{b[dimension]});
  return kUnitVectors ? lesser(sum * sum, ceiling) : greater(ceiling - sum, 0.0);
}

template <class Cell, bool kUnitVectors>
void similarities_of(const Points& points, int64_t row, int64_t first, const int* listed, int count, double* results) {
  const auto point = [&](int64_t index) { return reinterpret_cast<const Cell*>(points.exact.address(index, 0)); };
  for (int k = 0; k < count; ++k) {
    const int64_t other = first + (listed ? listed[k] : k);
    results[k] = other == row ? points.ceiling
                              : similarity_of<Cell, kUnitVectors>(point(row), point(other), points.exact.columns,
                                                                  points.ceiling);
  }
}

void exact_similarities(const Points& points, int64_t row, int64_t first, const int* listed, int count,
                        double* results) {
  const auto kernel = points.exact.dtype == Dtype::f32
                          ? (points.unit_vectors ? similarities_of<float, true> : similarities_of<float, false>)
                          : (points.unit_vectors ? similarities_of<double, true> : similarities_of<double, false>);
  kernel(points, row, first, listed, count, results);
}

}  // namespace
}  // namespace rankcore
