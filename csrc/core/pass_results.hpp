// What the passes over the matrix return, on any device.
#pragma once

#include <vector>

#include "core/pool_rule.hpp"

namespace rankcore {

struct ValueRange {
  double low, high;
};

struct Summary {
  std::vector<double> sums;  // Unscaled.
  ValueRange range;
  int64_t first_bad_row = -1;  // The first row with a NaN or an infinity.
};

struct PoolScan {
  std::vector<Candidate> candidates;  // In row order.
  ProfileTotals totals;
};

}  // namespace rankcore
