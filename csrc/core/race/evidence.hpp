// What a race knows: the examples, and the losses that it has been told.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace rankcore::race {

// The probes' mean on a row, three principal components, and their variance. Each is in units of its own spread.
constexpr int kProbeCovariates = 4, kProbeColumns = kProbeCovariates + 1;

// Rows are in a random order, so that any regular walk over them is a random sample.
struct Examples {
  int64_t count = 0;
  std::vector<double> weights;  // They average 1. Empty if all are equal.
  std::vector<float> probes;    // Empty, or kProbeColumns for each row.

  double weight(int64_t row) const { return weights.empty() ? 1 : weights[row]; }
};

struct Observation {
  uint32_t row;
  uint32_t place;  // In the candidate's own walk.
  double loss;
};

struct Evidence {
  Examples examples;
  std::vector<std::vector<Observation>> seen;  // For each candidate, in the order told.
  double lowest = std::numeric_limits<double>::infinity(), highest = -std::numeric_limits<double>::infinity();
  double highest_possible = highest;  // If the race has a known range.
};

}  // namespace rankcore::race
