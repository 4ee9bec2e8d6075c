// Confidence bounds on a total, from a sample in which each row had a known chance.
#pragma once

#include <vector>

namespace rankcore::race {

struct Residual {
  double value, chance;
};

// How far the total of all rows' residuals can lie below its estimate (`side` 1) or above it (`side` -1), at the
// one-sided level of a normal `z`. `jump` is the most that one row, had it been drawn, could have moved the estimate.
double reach(const std::vector<Residual>& residuals, double side, double jump, double z);

// The reach if the estimate were normal, but for the rows that were not drawn.
double normal_reach(double deviation, double jump, double z);

}  // namespace rankcore::race
