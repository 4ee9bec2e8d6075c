// The vectorised kernels. They are compiled once for each instruction set, and all give the same bits.
#pragma once

#include "core/matrix.hpp"
#include "core/pass_results.hpp"
#include "core/points.hpp"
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

// Some probes' losses on some rows, less the first of those probes' loss. A row on which all agree is exactly zero.
struct Offsets {
  Matrix matrix;
  const int* probes;
  int count;
};

// The cube method's undecided rows. Arrays over the slots are padded with zeros to `stride`, a whole number of groups.
constexpr int kCubeSlotGroup = 8;
constexpr double kCubeZero = 1e-8;  // Far above rounding, and far below what small whole numbers give.
struct CubeBasis {
  int totals, stride;
  double* inverse;  // [total][slot]: turns a row's features into its coordinates in the slots' basis.
  double* coordinates;
};

struct CubeRoom {
  double up, down;
};

struct KernelTable {
  // Unscaled column sums of a run of rows.
  ValueRange (*sum_columns)(const Matrix&, RowSet, double* sums, float* scratch);

  // Writes field f of the k-th row to profiles[f * stride + k].
  void (*profile_rows)(const Matrix&, RowSet, const int* best_first, float* profiles, int64_t stride, float* scratch);

  // Sets the totals of a run of rows, and returns the number of candidates written.
  int64_t (*scan_pool)(const Matrix&, RowSet, const int* best_first, const PoolRule&, ProfileTotals&, Candidate*,
                       float* scratch);

  // Adds the rows' outer products, each times its share, as `add_gram` does.
  void (*add_offset_gram)(const Offsets&, RowSet, const double* shares, double* gram, double* work);

  // Writes result r of the k-th row to results[r * stride + k]: the first probe's loss, the sum of the squared offsets
  // times `emphasis`, and the offsets times each of `count` directions. `work` holds one tile.
  void (*project_offsets)(const Offsets&, RowSet, const double* emphasis, const double* directions, int count,
                          double* results, int64_t stride, double* work);

  // Sets the coordinates of a row whose features are 1 and these.
  void (*find_coordinates)(const CubeBasis&, const int8_t* features);

  // Gives a slot to the row whose coordinates are set.
  void (*exchange_slot)(const CubeBasis&, int slot);

  // How far that row's chance can rise and fall before one of the slots' chances reaches 0 or 1.
  CubeRoom (*room_to_move)(const CubeBasis&, const double* chances);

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

  // Adds to the sum of each of kProductRows rows its excesses over a run of points.
  void (*add_excesses)(const PanelRun&, const float* rows, const float* offsets, double* sums);

  // Lists the points of a run over which one row may have an excess, and returns their number.
  int (*points_in_excess)(const PanelRun&, const float* row, float offset, int* found);

  // A row's similarities to `count` points from `first` on, or to those listed, which count from `first`.
  void (*exact_similarities)(const Points&, int64_t row, int64_t first, const int* listed, int count, double* results);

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
