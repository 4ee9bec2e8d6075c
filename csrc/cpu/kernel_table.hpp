// The vectorised kernels. They are compiled once for each instruction set, and all give the same bits.
#pragma once

#include "core/matrix.hpp"
#include "core/pass_results.hpp"
#include "core/tallies.hpp"

namespace rankcore {

// Kernels work on tiles of this many rows, one row in each lane.
constexpr int kTileRows = 16;

// The floats of 64-byte-aligned scratch memory that a kernel needs for a matrix.
RANKCORE_INLINE int64_t scratch_floats(const Matrix& matrix) { return int64_t{5} * kTileRows * matrix.columns + 4096; }

// The Gram kernel gathers this many rows at a time, in columns that lie off a power of two apart. It fills square
// blocks.
constexpr int kGramRows = 128, kGramColumnStride = kGramRows + 8, kGramBlock = 4;
RANKCORE_INLINE int gram_side(int columns) { return (columns + kGramBlock - 1) / kGramBlock * kGramBlock; }

// The state of forward selection, for whole tiles of pool rows.
struct ForwardState {
  const float* features;  // [tile][dimension][lane]
  int dimensions;
  double* fit;  // NaN for a row that is taken.
  double* leverage;
};

struct ForwardStep {
  const double* direction;
  double fit_step, leverage_step;
};

struct BestRow {
  float gain;
  int64_t row;
};

struct KernelTable {
  // Unscaled column sums of a run of rows.
  ValueRange (*sum_columns)(const Matrix&, RowSet, double* sums, float* scratch);

  // Writes field f of the k-th row to profiles[f * stride + k].
  void (*profile_rows)(const Matrix&, RowSet, const int* best_first, float* profiles, int64_t stride, float* scratch);

  // Sets the totals of a run of rows, and returns the number of candidates written.
  int64_t (*scan_pool)(const Matrix&, RowSet, const int* best_first, const PoolRule&, ProfileTotals&, Candidate*,
                       float* scratch);

  // Applies a rank-one update to a run of rows, and returns the first with the largest gain.
  BestRow (*forward_step)(const ForwardState&, RowSet, const ForwardStep&);

  void (*exact_gains)(const Terms&, const Tallies&, const Matrix&, RowSet, double* gains, float* scratch);

  // Upper bounds on the gains, for hinge or a screenable curve. They alone may differ between instruction sets.
  void (*screen_gains)(const Terms&, const Tallies&, const Matrix&, RowSet, float slack, float* bounds, float* scratch);

  // The same in two steps, for rows that many subsets screen: their values as [tile][value][lane], and one tile's
  // bounds.
  void (*stage_tiles)(const Terms&, const Matrix&, RowSet, float* tiles, float* scratch);
  void (*screen_staged)(const Terms&, const Tallies&, const float* tile, float slack, float* bounds);

  // Adds a row's votes to the totals, unless `row` is negative, and brings the footholds up to date.
  void (*update_tallies)(const Terms&, const Tallies&, const Matrix&, int64_t row, float* scratch);

  // Lists the rows of a run whose value reaches the threshold, and returns their number.
  int64_t (*rows_at_least)(const float* values, RowSet, float threshold, int64_t* found);

  // Adds the centred rows' outer products to the lower triangle of `gram`, a square of side `gram_side`. `work` holds
  // that many gathered columns.
  void (*add_gram)(const Matrix&, RowSet, double* gram, float* scratch, double* work);

  // The squared length of an upper triangular `factor` times each centred row. `work` holds one tile.
  void (*squared_lengths)(const Matrix&, RowSet, const double* factor, int rank, float* lengths, float* scratch,
                          double* work);
};

}  // namespace rankcore
