// Confidence bounds on a total, from a sample in which each row had a known chance.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace rankcore::race {

// A row of the sample. `value` is its loss less its forecast, and counts `weight` times in the total.
struct Residual {
  double value, weight, chance;
};

// A kind of row, drawn or not, whose loss could be `room` beyond its forecast. Drawing such a row would move the
// estimate by `leverage` times that.
struct Surprise {
  double room, leverage;
};

inline double leverage_of(double weight, double chance) { return chance < 1 ? weight / -std::log1p(-chance) : 0; }

inline double largest_jump(const std::vector<Surprise>& surprises, double shift = 0) {
  double jump = 0;
  for (const auto& [room, leverage] : surprises) jump = std::max(jump, (room - shift) * leverage);
  return jump;
}

// How far the total over all rows can lie below its estimate (`side` 1) or above it (`side` -1), at the one-sided level
// of a normal `z`.
double reach(const std::vector<Residual>& residuals, const std::vector<Surprise>& surprises, double side, double z);

// The reach if the estimate were normal, but for one surprise that could move it by `jump`.
double normal_reach(double deviation, double jump, double z);

}  // namespace rankcore::race
