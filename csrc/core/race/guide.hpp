// A forecast of each row's loss and of its error, from the probes and from what the candidates have shown so far.
// It sets the rows' chances and supplies covariates. A wrong forecast costs evaluations, and nothing else.
#pragma once

#include "core/race/evidence.hpp"
#include "core/race/regression.hpp"

namespace rankcore::race {

struct Forecast {
  Covariates covariates;
  double room;      // How far the forecast loss is above the lowest one seen.
  double variance;  // Of the loss about its forecast.
  float lean;       // At level t, the row's chance is min(1, t * lean).
};

// The rows of about one lean.
struct LeanClass {
  double rows = 0, leans = 0;
  double variance = 0;                    // Of the weighted losses, summed.
  double room_below = 0, room_above = 0;  // The most by which a weighted loss can miss its forecast.
  double weight = 0;                      // The largest.
};

class Guide {
 public:
  // Forecasts nothing: chances follow the examples' weights.
  explicit Guide(const Evidence& evidence);
  // `estimates` has each candidate's mean so far, or NaN for one that is to be ignored.
  Guide(const Evidence& evidence, const std::vector<double>& estimates);

  bool forecasts() const { return !tallies_.empty(); }
  Forecast forecast(int64_t row) const { return forecast(row, tally(row)); }
  // The forecast as it would be had the candidate never been evaluated on the row of its `index`th observation.
  // Otherwise its own losses would set their chances, and bias its estimate.
  Forecast forecast_without(size_t candidate, size_t index) const;

  // The first covariate, which is the only one that an unfinished candidate has a part in.
  double difficulty(int64_t row) const { return difficulty(tally(row)); }
  // A sample's rows lie far apart, so their forecasts would otherwise wait for memory.
  void prefetch(int64_t row) const;
  float lean(int64_t row) const { return leans_.empty() ? 1 : leans_[row]; }
  float largest_lean() const { return largest_lean_; }
  const std::vector<LeanClass>& classes() const { return classes_; }
  // The rows whose covariates are highest and lowest for their lean. Other slopes than the guide's can be far off
  // there.
  const std::vector<int64_t>& outliers() const { return outliers_; }
  // Of the covariates over all rows, weighted.
  const Covariates& totals() const { return totals_; }
  // What the candidates have in common, as the prior of each one's own regression.
  const Covariates& slopes() const { return slopes_; }
  const Gram& covariance() const { return covariance_; }

  // Forecasts are of (loss - centre) / unit, and rooms are up to these losses.
  double centre = 0, unit = 1, lowest, highest;
  // The highest loss that is possible, or was seen in a candidate that has not diverged.
  double highest_sound = highest;

 private:
  static constexpr int kAnchors = kCovariates - 1 - kProbeCovariates, kSpreads = 6;
  using Spreads = std::array<double, kSpreads>;
  // Sums over the candidates evaluated on a row.
  struct Tally {
    float weight = 0, sum = 0, squares = 0;
  };
  struct Lesson;

  Tally tally(int64_t row) const { return tallies_.empty() ? Tally{} : tallies_[row]; }
  Tally tally_without(size_t candidate, size_t index) const;
  double difficulty(const Tally& tally) const { return tally.sum / (tally.weight + prior_weight_); }
  float standardised(double loss) const;
  Covariates covariates(int64_t row, const Tally& tally) const;
  Spreads spreads(int64_t row, const Tally& tally, double predicted) const;
  Forecast forecast(int64_t row, const Tally& tally) const;

  void set_scale(const std::vector<double>& estimates);
  void pool(const std::vector<double>& estimates);
  void learn();
  void fit_variances(std::vector<Lesson>& lessons);
  void classify();

  const Evidence& evidence_;
  std::vector<float> relevance_;  // Each candidate's weight in the tallies.
  std::vector<size_t> counted_;   // How many of its observations they hold.
  std::vector<Tally> tallies_;
  double prior_weight_ = 1;
  std::vector<size_t> anchors_;  // The best of the candidates that were evaluated in full.
  std::vector<float> anchor_losses_;

  double intercept_ = 0;
  Covariates slopes_{}, centres_{}, totals_{};
  Gram covariance_{};
  Spreads variance_shares_{1};
  double variance_floor_ = 0;

  std::vector<float> leans_;
  float largest_lean_ = 1;
  std::vector<LeanClass> classes_;
  std::vector<int64_t> outliers_;
};

}  // namespace rankcore::race
