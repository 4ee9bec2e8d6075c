// The greedy engine's kernels. Votes are formed in registers, straight from the rows.
#pragma once

#include "cpu/kernels/tile.hpp"

namespace rankcore {
namespace {

struct ExactMath : Arithmetic<Doubles, double, DoubleBits> {
  static RANKCORE_INLINE V root_plus(V x, V addend) { return vector_root(x) + addend; }
  static RANKCORE_INLINE V call(double (*function)(double), V x) {
    for (int lane = 0; lane < kDoubleWidth; ++lane) x[lane] = function(x[lane]);
    return x;
  }
};

struct ScreeningMath : Arithmetic<Floats, float, FloatBits> {
  static RANKCORE_INLINE V root_plus(V x, V addend) { return estimate_root_plus(x, addend); }
  // A blend reads the sign bit, and needs no comparison.
  static RANKCORE_INLINE Ints negative(V x) { return read_as<Ints>(&x) < 0; }
  static RANKCORE_INLINE V quotient(V a, V b) { return estimate_quotient(a, b); }
};

// One row's values in double precision.
class RowValues {
 public:
  RowValues(const Terms& terms, const Matrix& matrix, int64_t row, float* scratch)
      : terms_(terms), values_(reinterpret_cast<double*>(scratch)) {
    const int columns = terms.columns;
    const double scale = matrix.scale;
    const double* cells = decode(matrix, matrix.address(row, 0), matrix.column_stride, columns, values_);
    for (int column = 0; column < columns; ++column) values_[column] = read_as<double>(cells + column) * scale;
    values_[columns] = 0;
    for (int k = 0; k < terms.rank; ++k) {
      values_[columns + 1 + k] = project<double>(terms, k, [&](int column) { return values_[column]; });
    }
  }

  RANKCORE_INLINE Doubles votes(int term) const {
    Doubles second, first;
    for (int lane = 0; lane < kDoubleWidth; ++lane) {
      second[lane] = values_[terms_.second[term + lane]];
      first[lane] = values_[terms_.first[term + lane]];
    }
    return second - first;
  }

 private:
  const Terms& terms_;
  double* const values_;
};

template <class F>
double exact_gain(const Terms& terms, const Tallies& tallies, const RowValues& row) {
  constexpr int kParts = kTermGroup / kDoubleWidth;
  const int other_side = (F::kSides - 1) * terms.count;
  Doubles sums[kParts] = {};
  for (int group = 0; group < terms.count; group += kTermGroup) {
    for (int p = 0; p < kParts; ++p) {
      const int term = group + p * kDoubleWidth;
      const auto side = [&](int at) { return Foothold<Doubles>{widen(tallies.base + at), widen(tallies.extra + at)}; };
      sums[p] += widen(terms.weight + term) * term_gain<F::kShape, F::kConcave, ExactMath>(
                                                  row.votes(term), side(term), side(other_side + term), terms.curve);
    }
  }
  double gain = 0;
  for (int k = 0; k < kTermGroup; ++k) gain += sums[k / kDoubleWidth][k % kDoubleWidth];
  return gain;
}

void exact_gains(const Terms& terms, const Tallies& tallies, const Matrix& matrix, RowSet rows, double* gains,
                 float* scratch) {
  const auto gain = with_form(terms.curve, [](auto form) { return &exact_gain<decltype(form)>; });
  for (int64_t k = 0; k < rows.count; ++k) {
    if (rows.listed && k + 4 < rows.count) __builtin_prefetch(matrix.address(rows.listed[k + 4], 0));
    gains[k] = gain(terms, tallies, RowValues(terms, matrix, rows[k], scratch));
  }
}

template <class F>
void update_tallies_as(const Terms& terms, const Tallies& tallies, const RowValues* row) {
  for (int term = 0; term < terms.count; term += kDoubleWidth) {
    const Doubles votes = row ? row->votes(term) : Doubles{};
    for (int side = 0; side < F::kSides; ++side) {
      const int at = side * terms.count + term;
      const Doubles total = widen(tallies.total + at) + term_increment<F::kShape, ExactMath>(votes, side);
      const auto foothold = prepare_term<F::kShape, F::kConcave, ExactMath>(total, terms.curve);
      write_to(tallies.total + at, total);
      write_to(tallies.base + at, foothold.base);
      write_to(tallies.extra + at, foothold.extra);
      const auto single =
          F::kShape == Shape::hinge
              ? hinge_screening_foothold<ExactMath>(total, terms.curve)
              : Foothold<Doubles>{screening_base<F::kConcave, ExactMath>(foothold.base), foothold.extra};
      store_narrowed(tallies.single_base + at, single.base);
      store_narrowed(tallies.single_extra + at, single.extra);
    }
  }
}

void update_tallies(const Terms& terms, const Tallies& tallies, const Matrix& matrix, int64_t row, float* scratch) {
  const auto update = with_form(terms.curve, [](auto form) { return &update_tallies_as<decltype(form)>; });
  if (row < 0) return update(terms, tallies, nullptr);
  const RowValues values(terms, matrix, row, scratch);
  update(terms, tallies, &values);
}

void project_tile(const Terms& terms, float* tile) {
  for (int k = 0; k < terms.rank; ++k) {
    const Lanes sum =
        project<Lanes, float>(terms, k, [&](int column) { return Lanes::load(tile + column * kTileRows); });
    sum.store(tile + (terms.columns + 1 + k) * kTileRows);
  }
}

RANKCORE_INLINE Lanes tile_votes(const Terms& terms, const float* tile, int term) {
  return Lanes::load(tile + terms.second[term] * int64_t{kTileRows}) -
         Lanes::load(tile + terms.first[term] * int64_t{kTileRows});
}

// Terms are summed in spans, and then the spans. One long sum's error would loosen the bounds of a wide matrix.
constexpr int kSpanTerms = 1024;
struct Span {
  int begin, end;
};

// The most additions that one term goes through.
RANKCORE_INLINE int summing_depth(int terms) { return lesser(terms, kSpanTerms) + terms / kSpanTerms; }

// The slack is added to each vote and not to the sum. So once every term is at its ceiling, a row that keeps them all
// there has a bound of exactly zero, and the many such rows are told apart by their ties' order alone.
Lanes screen_hinge(const Terms& terms, Span span, const Tallies& tallies, const float* tile, float slack,
                   Prefetches upcoming) {
  constexpr int kChains = kWidth >= 8 ? kWidth / 4 : 1;  // Enough separate sums to hide an addition's latency.
  Floats sums[kChains][Lanes::kParts] = {}, magnitudes[kChains][Lanes::kParts] = {};
  const int lines_per_group =
      static_cast<int>(ceil_div(upcoming.end - upcoming.next, (span.end - span.begin) / kTermGroup));
  for (int group = span.begin; group < span.end; group += kTermGroup) {
    upcoming.issue(lines_per_group);
#pragma GCC unroll 8
    for (int k = 0; k < kTermGroup; ++k) {
      const int term = group + k;
      const Lanes gains = lesser(tile_votes(terms, tile, term) + (Lanes(tallies.single_extra[term]) + Lanes(slack)),
                                 Lanes(tallies.single_base[term]));
      const Floats weight = terms.single_weight[term] - Floats{};
      for (int p = 0; p < Lanes::kParts; ++p) {
        Floats &sum = sums[k % kChains][p], &magnitude = magnitudes[k % kChains][p];
        sum = multiply_add(weight, gains.part[p], sum);
        magnitude = multiply_add(weight, ScreeningMath::magnitude(gains.part[p]), magnitude);
      }
    }
  }
  Lanes bounds(0.0f);
  for (int chain = 0; chain < kChains; ++chain) {
    for (int p = 0; p < Lanes::kParts; ++p) {
      bounds.part[p] += sums[chain][p] + magnitudes[chain][p] * hinge_screening_error(summing_depth(terms.count));
    }
  }
  return bounds;
}

template <class F>
Lanes screen_tile(const Terms& terms, Span span, const Tallies& tallies, const float* tile, Prefetches upcoming) {
  Lanes sum(0.0f);
  if constexpr (F::kSubmodular && F::kConcave != Concave::custom) {
    const int other_side = (F::kSides - 1) * terms.count;
    const int lines_per_term = static_cast<int>(ceil_div(upcoming.end - upcoming.next, span.end - span.begin));
    for (int term = span.begin; term < span.end; ++term) {
      upcoming.issue(lines_per_term);
      const auto side = [&](int at) {
        return Foothold<Floats>{tallies.single_base[at] - Floats{}, tallies.single_extra[at] - Floats{}};
      };
      const Foothold<Floats> positive = side(term), negative = side(other_side + term);
      const Lanes votes = tile_votes(terms, tile, term);
      for (int p = 0; p < Lanes::kParts; ++p) {
        const Floats gain =
            term_gain<F::kShape, F::kConcave, ScreeningMath>(votes.part[p], positive, negative, terms.curve);
        sum.part[p] = multiply_add(terms.single_weight[term] - Floats{}, gain, sum.part[p]);
      }
    }
  }
  return sum;
}

// The tile's cells, with its zero and its projections, at the start of the scratch memory.
RANKCORE_INLINE void load_values(const Terms& terms, TileLoader& loader, int64_t position, float* scratch) {
  loader.load(position);
  Lanes(0.0f).store(scratch + terms.columns * kTileRows);
  project_tile(terms, scratch);
}

RANKCORE_INLINE Lanes tile_bounds(const Terms& terms, const Tallies& tallies, const float* tile, float slack,
                                  Prefetches upcoming) {
  const auto screen = with_form(terms.curve, [](auto form) { return &screen_tile<decltype(form)>; });
  const bool hinge = terms.curve.shape == Shape::hinge;
  Lanes sum(0.0f);
  for (int begin = 0; begin < terms.count; begin += kSpanTerms, upcoming = {}) {
    const Span span{begin, lesser(begin + kSpanTerms, terms.count)};
    sum = sum + (hinge ? screen_hinge(terms, span, tallies, tile, slack, upcoming)
                       : screen(terms, span, tallies, tile, upcoming));
  }
  if (!hinge) sum = (sum + Lanes(slack)) * Lanes(screening_factor(summing_depth(terms.count)));
  return lesser(sum, Lanes(__builtin_inff()));  // An overflow's NaN bounds nothing.
}

void screen_gains(const Terms& terms, const Tallies& tallies, const Matrix& matrix, RowSet rows, float slack,
                  float* bounds, float* scratch) {
  TileLoader loader(matrix, rows, scratch, terms.values());
  const char* lines[Prefetches::kMost];
  for (int64_t position = 0; position < rows.count; position += kTileRows) {
    load_values(terms, loader, position, scratch);
    const LaneValues result = tile_bounds(terms, tallies, scratch, slack, loader.upcoming(position + kTileRows, lines));
    store_first(bounds + position, result.at, rows.count - position);
  }
}

void stage_tiles(const Terms& terms, const Matrix& matrix, RowSet rows, float* tiles, float* scratch) {
  TileLoader loader(matrix, rows, scratch, terms.values());
  for (int64_t position = 0; position < rows.count; position += kTileRows) {
    load_values(terms, loader, position, scratch);
    memcpy(tiles + position * terms.values(), scratch, sizeof(float) * kTileRows * terms.values());
  }
}

void screen_staged(const Terms& terms, const Tallies& tallies, const float* tile, float slack, float* bounds) {
  tile_bounds(terms, tallies, tile, slack, {}).store(bounds);
}

int64_t rows_at_least(const float* values, RowSet rows, float threshold, int64_t* found) {
  const int64_t end = rows.first + rows.count;
  int64_t count = 0, row = rows.first;
  for (; row + 64 <= end; row += 64) {
    uint64_t mask = 0;
    for (int k = 0; k < 64; k += kWidth) mask |= at_least_mask(read_as<Floats>(values + row + k), threshold) << k;
    // Four at a time, needed or not: a loop of the exact length would be mispredicted on every word.
    int64_t* next = found + count;
    count += __builtin_popcountll(mask);
    do {
      for (int k = 0; k < 4; ++k, mask &= mask - 1) *next++ = row + __builtin_ctzll(mask | uint64_t{1} << 63);
    } while (mask);
  }
  for (; row < end; ++row) {
    if (values[row] >= threshold) found[count++] = row;
  }
  return count;
}

}  // namespace
}  // namespace rankcore
