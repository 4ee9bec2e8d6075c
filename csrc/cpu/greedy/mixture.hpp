#pragma once

#include "cpu/greedy/scorer.hpp"

namespace rankcore {

struct WeightedScorer {
  std::unique_ptr<Scorer> scorer;
  double weight;
};

// A weighted sum of objectives on the same rows. Their totals follow one another.
std::unique_ptr<Scorer> mixture_scorer(std::vector<WeightedScorer> parts);

}  // namespace rankcore
