// The samples of a race's candidates: which rows each is evaluated on next, and what its losses then prove.
#pragma once

#include <memory>

#include "core/race/guide.hpp"
#include "core/race/looks.hpp"

namespace rankcore::race {

// Of a candidate's mean over all rows.
struct Estimate {
  double mean, deviation, low, high;
  double z;       // The bar of the lower bound.
  double lowest;  // The lowest loss that the bound allows for.
  double jump;    // The most that one row with that loss could have lowered the mean.
  double weight;  // What the jump grows by, for each unit that the lowest loss falls.

  // The lower bound, now that this loss has been seen.
  double low_given(double lowest_seen) const;
};

class Field {
 public:
  Field(Examples examples, uint64_t seed);
  Field(const Field&) = delete;

  void add_candidate();
  size_t size() const { return runners_.size(); }
  const Evidence& evidence() const { return evidence_; }
  const Guide& guide() const { return *guide_; }
  // Learns a new guide. Draws that are waiting for their losses keep the old one.
  void steer(const std::vector<double>& estimates);

  // The rows that the candidate lacks for a sample at this level. An infinite level takes all.
  std::vector<uint32_t> draw(size_t candidate, double level);
  bool awaits(size_t candidate, size_t losses) const {
    return runners_[candidate].guide && runners_[candidate].drawn.size() == losses;
  }
  // Takes the losses on the rows of the last draw. The lower bound is wrong for the first time with a chance of
  // `risk`. The upper one is wrong with a chance of `upper_risk`, whatever came before.
  void record(size_t candidate, const double* losses, double risk, double upper_risk);
  const Estimate& estimate(size_t candidate) const { return runners_[candidate].estimate; }
  // Every bound then allows for any loss in this range.
  void set_range(double lowest, double highest);

 private:
  // Each candidate walks over the rows in an order of its own. A row is in its sample if its place in that walk, as a
  // share, is below its chance. So a larger sample holds a smaller one, and no candidate's sample depends on another's
  // luck: on shared rows, a leader that was picked for its luck would make all others look worse.
  struct Runner {
    uint64_t start = 0, stride = 0;
    double jitter = 0;
    Looks looks;
    Estimate estimate{NAN, INFINITY, -INFINITY, INFINITY, 0, 0, 0, 0};
    std::vector<Observation> drawn;
    double level = 0;
    // The last estimate's residual and chance for each observation, and its variance, for the next one's correlation.
    std::vector<std::pair<float, float>> last_terms;
    double last_variance = 0;
    std::shared_ptr<const Guide> guide;

    double draw(uint32_t place, int64_t rows) const { return (place + jitter) / rows; }
  };

  void widen(double loss);
  Estimate exact(size_t candidate) const;
  Estimate sampled(size_t candidate, double risk, double upper_risk);

  Evidence evidence_;
  uint64_t seed_;
  std::vector<Runner> runners_;
  std::shared_ptr<const Guide> guide_;
  std::vector<bool> taken_;  // Scratch, all false between calls.
};

}  // namespace rankcore::race
