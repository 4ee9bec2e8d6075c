// The default method's kernels.
#pragma once

#include "core/hash.hpp"
#include "cpu/kernels/tile.hpp"

namespace rankcore {
namespace {

RANKCORE_INLINE RowProfile<Lanes> profile_tile(const float* tile, const int* best_first, int probes) {
  return profile_row<Lanes>([&](int rank) { return Lanes::load(tile + best_first[rank] * kTileRows); }, probes);
}

void profile_rows(const Matrix& matrix, RowSet rows, const int* best_first, float* profiles, int64_t stride,
                  float* scratch) {
  TileLoader loader(matrix, rows, scratch);
  for (int64_t position = 0; position < rows.count; position += kTileRows) {
    const auto row = profile_tile(loader.load(position), best_first, matrix.columns);
    const LaneValues fields[kProfileFields] = {row.difficulty, row.spread,  row.frontier,
                                               row.unsolved,   row.leaders, row.leader_spread};
    for (int field = 0; field < kProfileFields; ++field) {
      store_first(profiles + field * stride + position, fields[field].at, rows.count - position);
    }
  }
}

// A sum in double precision for each lane, so that every instruction set adds in the same order.
class LaneSums {
 public:
  RANKCORE_INLINE void add(const Lanes& lanes) {
    const LaneValues values = lanes;
    for (int p = 0; p < kParts; ++p) sums_[p] += widen(values.at + p * kDoubleWidth);
  }

  double total() const {
    double total = 0;
    for (int lane = 0; lane < kTileRows; ++lane) total += sums_[lane / kDoubleWidth][lane % kDoubleWidth];
    return total;
  }

 private:
  static constexpr int kParts = kTileRows / kDoubleWidth;
  Doubles sums_[kParts] = {};
};

// 1 in the first `count` lanes, and 0 in the others.
RANKCORE_INLINE Lanes first_lanes(int count) {
  static constexpr float kOnesThenZeros[2 * kTileRows] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  return Lanes::load(kOnesThenZeros + kTileRows - count);
}

int64_t scan_pool(const Matrix& matrix, RowSet rows, const int* best_first, const PoolRule& shared_rule,
                  ProfileTotals& result, Candidate* candidates, float* scratch) {
  const PoolRule rule = shared_rule;
  TileLoader loader(matrix, rows, scratch);
  LaneSums spread, frontier, unsolved, masses;
  const int64_t first_row = matrix.first_row + rows.first;
  // The top bits of a row's hash are those of its draw, and rule out nearly every row. The margin covers rounding.
  constexpr int kTopBits = 24;
  const Lanes top_per_mass(static_cast<float>(rule.rate * 1.001 * (1 << kTopBits)));
  int64_t found = 0;
  for (int64_t position = 0; position < rows.count; position += kTileRows) {
    const auto profile = profile_tile(loader.load(position), best_first, matrix.columns);
    const Lanes mass_lanes = row_mass(profile, rule);
    const int count = static_cast<int>(lesser<int64_t>(kTileRows, rows.count - position));
    const Lanes real = first_lanes(count);
    spread.add(profile.spread * real);
    frontier.add(profile.frontier * real);
    unsolved.add(profile.unsolved * real);
    masses.add(mass_lanes * real);

    const LaneValues mass = mass_lanes;
    float tops[kTileRows];
    for (int lane = 0; lane < kTileRows; ++lane) {
      tops[lane] = static_cast<int>(row_hash(rule.seed, first_row + position + lane) >> (64 - kTopBits));
    }
    const Lanes room = mass_lanes * top_per_mass - Lanes::load(tops);
    uint64_t near = 0;
    for (int p = 0; p < Lanes::kParts; ++p) near |= at_least_mask(room.part[p], 0) << p * kWidth;
    for (near &= (1 << count) - 1; near; near &= near - 1) {
      const int lane = __builtin_ctzll(near);
      const int64_t row = first_row + position + lane;
      const double draw = row_draw(rule.seed, row);
      if (draw < rule.rate * mass.at[lane]) candidates[found++] = {row, draw, mass.at[lane]};
    }
  }
  result = {spread.total(), frontier.total(), unsolved.total(), masses.total()};
  return found;
}

BestRow forward_step(const ForwardState& state, RowSet rows, const ForwardStep& step) {
  constexpr int kParts = kTileRows / kDoubleWidth;
  const int dimensions = state.dimensions;
  const double fit_step = step.fit_step, leverage_step = step.leverage_step;
  BestRow best{-__builtin_inff(), -1};
  for (int64_t row = rows.first; row < rows.first + rows.count; row += kTileRows) {
    const float* tile = state.features + row * dimensions;
    Doubles overlap[kParts] = {};
    for (int k = 0; k < dimensions; ++k) {
      for (int p = 0; p < kParts; ++p) overlap[p] += widen(tile + k * kTileRows + p * kDoubleWidth) * step.direction[k];
    }
    Doubles lead = -__builtin_inf() - Doubles{};
    for (int p = 0; p < kParts; ++p) {
      const int64_t at = row + p * kDoubleWidth;
      const Doubles fit = widen(state.fit + at) - overlap[p] * fit_step;
      const Doubles leverage = widen(state.leverage + at) - overlap[p] * overlap[p] * leverage_step;
      write_to(state.fit + at, fit);
      write_to(state.leverage + at, leverage);
      // Positive where the gain beats the best so far. That is rare, so most tiles need no division.
      lead = greater(fit * greater(fit, -fit) - static_cast<double>(best.gain) * leverage, lead);
    }
    bool leads = false;
    for (int lane = 0; lane < kDoubleWidth; ++lane) leads |= lead[lane] > 0;
    if (!leads) continue;
    for (int64_t at = row; at < row + kTileRows; ++at) {
      // Rounded to float, so that gains which differ by rounding alone count as tied.
      const auto gain = static_cast<float>(state.fit[at] * __builtin_fabs(state.fit[at]) / state.leverage[at]);
      if (gain > best.gain) best = {gain, at};
    }
  }
  return best;
}

}  // namespace
}  // namespace rankcore
