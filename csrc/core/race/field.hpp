// The samples of a race's candidates: which rows each is evaluated on next, and the losses that came back.
#pragma once

#include <memory>

#include "core/race/estimation.hpp"

namespace rankcore::race {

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
  // Takes the losses on the rows of the last draw. The risks are those of `Estimator::look`.
  void record(size_t candidate, const double* losses, double risk, double upper_risk);
  const Estimate& estimate(size_t candidate) const { return runners_[candidate].estimate; }
  // Every bound then allows for any loss in this range.
  void set_range(double lowest, double highest);

 private:
  struct Runner {
    uint64_t start = 0, stride = 0;  // Of its walk over the rows.
    Design design;
    // The last draw, and the guide that it was made under, until its losses are recorded.
    std::vector<Observation> drawn;
    std::shared_ptr<const Guide> guide;
    Estimator estimator;
    Estimate estimate;
  };

  void widen(double loss);

  Evidence evidence_;
  uint64_t seed_;
  std::vector<Runner> runners_;
  std::shared_ptr<const Guide> guide_;
  std::vector<bool> taken_;  // Scratch, all false between calls.
};

}  // namespace rankcore::race
