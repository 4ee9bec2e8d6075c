#include "core/balanced_sample.hpp"

#include <algorithm>
#include <cmath>

#include "core/hash.hpp"

namespace rankcore {
namespace {

constexpr double kZero = 1e-8;  // Far above rounding, and far below what small whole numbers give.
constexpr int kStepsPerRestart = 128;
constexpr int64_t kVacant = -1;

// A random walk of the chances, without drift, that keeps every total. Each step takes a chance to 0 or 1.
class Walk {
 public:
  Walk(const double* chances, const int8_t* features, int64_t rows, int dimensions, uint64_t seed)
      : chances_(chances, chances + rows), features_(features), dimensions_(dimensions), seed_(seed) {
    restart(dimensions + 1);
  }

  // Goes on with the size and the first `totals` - 1 features. The inverse is made afresh, which clears its rounding.
  void restart(int totals) {
    const std::vector<int64_t> waiting = undecided();
    totals_ = totals;
    slots_.assign(totals, kVacant);
    coordinates_.resize(totals);
    inverse_.assign(totals * totals, 0);
    for (int k = 0; k < totals; ++k) inverse_[k * totals + k] = 1;
    for (const int64_t row : waiting) offer(row);
  }

  // The undecided rows stay linearly independent. One that depends on them gives a direction that changes no total.
  void offer(int64_t row) {
    if (decided(row)) return;
    const int8_t* features = features_ + row * dimensions_;
    std::copy_n(inverse_.begin(), totals_, coordinates_.begin());
    for (int k = 1; k < totals_; ++k) {
      const double value = features[k - 1], *column = &inverse_[k * totals_];
      for (int slot = 0; slot < totals_; ++slot) coordinates_[slot] += value * column[slot];
    }
    if (take_slot(row)) return;
    step(row);
    if (!decided(row)) take_slot(row);
  }

  std::vector<int64_t> sample() const {
    std::vector<int64_t> rows;
    for (size_t row = 0; row < chances_.size(); ++row) {
      if (chances_[row] > 0.5) rows.push_back(row);
    }
    return rows;
  }

 private:
  bool decided(int64_t row) const { return chances_[row] < kZero || chances_[row] > 1 - kZero; }

  std::vector<int64_t> undecided() const {
    std::vector<int64_t> rows;
    std::copy_if(slots_.begin(), slots_.end(), std::back_inserter(rows), [](int64_t row) { return row != kVacant; });
    std::sort(rows.begin(), rows.end());
    return rows;
  }

  bool take_slot(int64_t row) {
    int best = -1;
    double largest = kZero;
    for (int slot = 0; slot < totals_; ++slot) {
      if (slots_[slot] == kVacant && std::abs(coordinates_[slot]) > largest) {
        best = slot;
        largest = std::abs(coordinates_[slot]);
      }
    }
    if (best < 0) return false;
    slots_[best] = row;
    const double pivot = 1 / coordinates_[best];
    for (int k = 0; k < totals_; ++k) {
      double* column = &inverse_[k * totals_];
      const double factor = column[best] * pivot;
      for (int slot = 0; slot < totals_; ++slot) column[slot] -= factor * coordinates_[slot];
      column[best] = factor;
    }
    return true;
  }

  // Raising the new row's chance by 1 lowers each slot's by its coordinate.
  void step(int64_t row) {
    double up = 1 - chances_[row], down = chances_[row];
    for (int slot = 0; slot < totals_; ++slot) {
      const double rate = std::abs(coordinates_[slot]);
      if (slots_[slot] == kVacant || rate <= kZero) continue;
      const double chance = chances_[slots_[slot]], room = coordinates_[slot] > 0 ? chance : 1 - chance;
      up = std::min(up, room / rate);
      down = std::min(down, (1 - room) / rate);
    }
    const double move = row_draw(seed_, steps_++) * (up + down) < down ? up : -down;
    chances_[row] += move;
    for (int slot = 0; slot < totals_; ++slot) {
      if (slots_[slot] == kVacant) continue;
      chances_[slots_[slot]] -= move * coordinates_[slot];
      if (decided(slots_[slot])) slots_[slot] = kVacant;
    }
  }

  std::vector<double> chances_;
  const int8_t* features_;
  int dimensions_, totals_ = 0;
  uint64_t seed_;
  int64_t steps_ = 0;
  std::vector<int64_t> slots_;
  std::vector<double> inverse_;  // [total][slot]: turns a row's features into its coordinates in the slots' basis.
  std::vector<double> coordinates_;
};

}  // namespace

std::vector<int64_t> balanced_sample(const double* chances, const int8_t* features, int64_t rows, int dimensions,
                                     uint64_t seed, Monitor& monitor) {
  Walk walk(chances, features, rows, dimensions, seed);
  for (int64_t row = 0; row < rows; ++row) {
    walk.offer(row);
    if ((row + 1) % kStepsPerRestart == 0) {
      walk.restart(dimensions + 1);
      monitor.report(static_cast<double>(row) / rows);
    }
  }
  // The last few rows cannot keep every total, so the least important are given up one by one.
  for (int totals = dimensions; totals > 0; --totals) walk.restart(totals);
  return walk.sample();
}

}  // namespace rankcore
