// What a candidate's sample proves about its mean over all rows.
#pragma once

#include "core/race/guide.hpp"
#include "core/race/looks.hpp"

namespace rankcore::race {

struct Estimate {
  double mean = NAN, deviation = INFINITY, low = -INFINITY, high = INFINITY;
  double z = 0;       // The bar of the lower bound.
  double lowest = 0;  // The lowest loss that the bound allows for.
  double jump = 0;    // The most that one row with that loss could have lowered the mean.
  double weight = 0;  // What the jump grows by, for each unit that the lowest loss falls.

  // The lower bound, now that this loss has been seen.
  double low_given(double lowest_seen) const;
};

// A candidate walks over the rows in an order of its own. A row is in its sample if its place in that walk, as a share,
// is below its chance. So a larger sample holds a smaller one, and no candidate's sample depends on another's luck: on
// shared rows, a leader that was picked for its luck would make all others look worse.
struct Design {
  double level = 0;   // A row's chance is the level times its lean.
  double jitter = 0;  // Between 0 and 1, and added to each place.

  bool takes(uint32_t place, float lean, int64_t rows) const { return place + jitter < level * rows * lean; }
};

Estimate exact_mean(const Evidence& evidence, size_t candidate);

// Estimates one candidate's mean again and again, as its sample grows.
class Estimator {
 public:
  // The lower bound is wrong for the first time with a chance of `risk`. The upper one is wrong with a chance of
  // `upper_risk`, whatever came before.
  Estimate look(const Evidence& evidence, size_t candidate, const Guide& guide, const Design& design, double risk,
                double upper_risk);

 private:
  struct Term {
    float residual = 0, chance = 0;
  };

  // Of an estimate with these terms, one for each observation, and the last one.
  double correlation(const std::vector<Term>& terms, double variance) const;

  Looks looks_;
  std::vector<Term> last_terms_;
  double last_variance_ = 0;
};

}  // namespace rankcore::race
