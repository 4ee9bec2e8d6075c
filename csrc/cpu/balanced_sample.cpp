#include "cpu/balanced_sample.hpp"

#include <algorithm>
#include <cmath>

#include "core/hash.hpp"

namespace rankcore {
namespace {

constexpr int kStepsPerRestart = 128;
constexpr int64_t kVacant = -1;

// A random walk of the chances, without drift, that keeps every total. Each step takes a chance to 0 or 1.
class Walk {
 public:
  Walk(const KernelTable& kernels, const double* chances, const int8_t* features, int64_t rows, int dimensions,
       uint64_t seed)
      : kernels_(kernels),
        chances_(chances, chances + rows),
        features_(features),
        dimensions_(dimensions),
        seed_(seed),
        numbers_((dimensions + 3) * padded(dimensions + 1)) {
    restart(dimensions + 1);
  }

  // Goes on with the size and the first `totals` - 1 features. The inverse is made afresh, which clears its rounding.
  void restart(int totals) {
    const std::vector<int64_t> waiting = undecided();
    const int stride = padded(totals);
    slots_.assign(totals, kVacant);
    std::fill_n(numbers_.data(), (totals + 2) * stride, 0.0);
    slot_chances_ = numbers_.data();
    basis_ = {totals, stride, numbers_.data() + 2 * stride, numbers_.data() + stride};
    for (int k = 0; k < totals; ++k) basis_.inverse[k * stride + k] = 1;
    for (const int64_t row : waiting) offer(row);
  }

  // The undecided rows stay linearly independent. One that depends on them gives a direction that changes no total.
  void offer(int64_t row) {
    if (decided(chances_[row])) return;
    kernels_.find_coordinates(basis_, features_ + row * dimensions_);
    if (take_slot(row)) return;
    step(row);
    if (!decided(chances_[row])) take_slot(row);
  }

  std::vector<int64_t> sample() const {
    std::vector<int64_t> rows;
    for (size_t row = 0; row < chances_.size(); ++row) {
      if (chances_[row] > 0.5) rows.push_back(row);
    }
    return rows;
  }

 private:
  static bool decided(double chance) { return chance < kCubeZero || chance > 1 - kCubeZero; }
  static int padded(int totals) { return static_cast<int>(ceil_div(totals, kCubeSlotGroup)) * kCubeSlotGroup; }

  std::vector<int64_t> undecided() const {
    std::vector<int64_t> rows;
    std::copy_if(slots_.begin(), slots_.end(), std::back_inserter(rows), [](int64_t row) { return row != kVacant; });
    std::sort(rows.begin(), rows.end());
    return rows;
  }

  bool take_slot(int64_t row) {
    int best = -1;
    double largest = kCubeZero;
    for (int slot = 0; slot < basis_.totals; ++slot) {
      if (slots_[slot] == kVacant && std::abs(basis_.coordinates[slot]) > largest) {
        best = slot;
        largest = std::abs(basis_.coordinates[slot]);
      }
    }
    if (best < 0) return false;
    slots_[best] = row;
    slot_chances_[best] = chances_[row];
    kernels_.exchange_slot(basis_, best);
    return true;
  }

  // Raising the new row's chance by 1 lowers each slot's by its coordinate. That of a vacant slot is zero.
  void step(int64_t row) {
    const CubeRoom room = kernels_.room_to_move(basis_, slot_chances_);
    const double up = std::min(1 - chances_[row], room.up), down = std::min(chances_[row], room.down);
    const double move = row_draw(seed_, steps_++) * (up + down) < down ? up : -down;
    chances_[row] += move;
    for (int slot = 0; slot < basis_.totals; ++slot) {
      if (slots_[slot] == kVacant) continue;
      const double chance = slot_chances_[slot] - move * basis_.coordinates[slot];
      chances_[slots_[slot]] = slot_chances_[slot] = chance;
      if (decided(chance)) slots_[slot] = kVacant;
    }
  }

  const KernelTable& kernels_;
  std::vector<double> chances_;
  const int8_t* features_;
  int dimensions_;
  uint64_t seed_;
  int64_t steps_ = 0;
  std::vector<int64_t> slots_;
  Buffer<double> numbers_;  // The slots' chances, and the arrays of the basis.
  double* slot_chances_ = nullptr;
  CubeBasis basis_{};
};

}  // namespace

std::vector<int64_t> balanced_sample(const Context& context, const double* chances, const int8_t* features,
                                     int64_t rows, int dimensions, uint64_t seed) {
  Walk walk(context.kernels, chances, features, rows, dimensions, seed);
  for (int64_t row = 0; row < rows; ++row) {
    walk.offer(row);
    if ((row + 1) % kStepsPerRestart == 0) {
      walk.restart(dimensions + 1);
      context.team.monitor().report(static_cast<double>(row) / rows);
    }
  }
  // The last few rows cannot keep every total, so the least important are given up one by one.
  for (int totals = dimensions; totals > 0; --totals) walk.restart(totals);
  return walk.sample();
}

}  // namespace rankcore
