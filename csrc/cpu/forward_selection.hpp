#pragma once

#include <vector>

#include "cpu/context.hpp"

namespace rankcore {

// What each pick does best. All three rank the rows by fit * |fit| / leverage, and so share one kernel.
enum class Goal {
  regression,  // Cuts the residual of a ridge regression of `target`, with a positive weight.
  volume,      // Raises det(I + X'X) of the rows taken. The fit stays at -1.
  herding,     // Brings the sum of the rows taken closest to `target`. The leverage stays at 1.
};

// Picks rows of `features` greedily. Volume reads no `target`. Ties go to the first row.
std::vector<int64_t> forward_selection(const Context&, const float* features, int64_t rows, int dimensions,
                                       const double* target, int64_t count, Goal = Goal::regression);

}  // namespace rankcore
