#include "core/race/estimation.hpp"

#include <algorithm>
#include <numeric>

#include "core/race/bound.hpp"

namespace rankcore::race {
namespace {

// A candidate's own regression starts from the guide's, which counts as this many observations.
constexpr double kPriorSize = 60;
// Losses are taken from the guide's centre, so their mean can be off by this share of it.
constexpr double kRounding = 1e-14;
constexpr size_t kRowsAhead = 8;

// The regression estimator of survey sampling, in the guide's units.
struct Fit {
  struct Point {
    Covariates covariates;
    double loss, weight, chance;
    size_t index;
  };

  std::vector<Point> points;
  Covariates slopes;
  double intercept;
  double total;         // Of the forecasts over all rows.
  double size, fitted;  // The effective numbers of observations, and of coefficients.
  bool is_sound;        // Whether enough is left over to judge its error by.

  double predicted(const Covariates& covariates) const { return intercept + dot(slopes, covariates); }
};

// Rows that only an earlier guide asked for are left out, since their chances under it are no longer known.
Fit fit_of(const Evidence& evidence, size_t candidate, const Guide& guide, const Design& design) {
  const std::vector<Observation>& seen = evidence.seen[candidate];
  Fit fit;
  fit.points.reserve(seen.size());
  Regression regression;
  Covariates totals = guide.totals();
  double by_chance = 0;
  for (size_t index = 0; index < seen.size(); ++index) {
    const Observation& each = seen[index];
    guide.prefetch(seen[std::min(index + kRowsAhead, seen.size() - 1)].row);
    const Forecast forecast = guide.forecast_without(candidate, index);
    const double weight = evidence.examples.weight(each.row), chance = std::min(1.0, design.level * forecast.lean);
    totals[0] += weight * (forecast.covariates[0] - guide.difficulty(each.row));
    if (!design.takes(each.place, forecast.lean, evidence.examples.count)) continue;
    by_chance += chance < 1;
    const double loss = (each.loss - guide.centre) / guide.unit;
    fit.points.push_back({forecast.covariates, loss, weight, chance, index});
    regression.add(forecast.covariates, loss - dot(guide.slopes(), forecast.covariates),
                   weight * weight * (1 - chance + 1e-9) / (chance * chance));
  }
  fit.slopes = regression.slopes(guide.covariance(), kPriorSize);
  fit.intercept = regression.intercept(fit.slopes);
  for (int j = 0; j < kCovariates; ++j) fit.slopes[j] += guide.slopes()[j];
  fit.total = fit.intercept * evidence.examples.count + dot(fit.slopes, totals);
  fit.size = regression.effective_size();
  fit.fitted = 1 + regression.covariates_in_use() * fit.size / (fit.size + kPriorSize);
  // Rows that were sure to be drawn say nothing about the others.
  fit.is_sound = std::min(fit.size, by_chance) >= fit.fitted + 2;
  return fit;
}

// How far rows could lie below their forecasts, and above them.
struct Surprises {
  std::vector<Surprise> gains, failures;
  double heaviest = 0;  // The largest leverage of any row.
};

Surprises surprises_of(const Evidence& evidence, size_t candidate, const Guide& guide, double level, const Fit& fit) {
  double worst = guide.highest_sound < guide.highest ? guide.highest_sound : evidence.highest;
  for (const Observation& each : evidence.seen[candidate]) worst = std::max(worst, each.loss);
  const double lowest = (evidence.lowest - guide.centre) / guide.unit, highest = (worst - guide.centre) / guide.unit;
  Surprises found;
  for (auto* each : {&found.gains, &found.failures})
    each->reserve(fit.points.size() + guide.classes().size() + guide.outliers().size() + 1);
  for (const LeanClass& each : guide.classes()) {
    const double leverage = leverage_of(each.weight, level * each.leans / each.rows);
    found.gains.push_back({each.room_below / each.weight, leverage});
    found.failures.push_back({each.room_above / each.weight, leverage});
    found.heaviest = std::max(found.heaviest, leverage);
  }
  // The classes' rooms are those of the guide's forecast. The candidate's own can differ.
  const auto allow_for = [&](double predicted, double leverage) {
    found.gains.push_back({predicted - lowest, leverage});
    found.failures.push_back({highest - predicted, leverage});
  };
  for (const int64_t row : guide.outliers()) {
    const Forecast forecast = guide.forecast(row);
    allow_for(fit.predicted(forecast.covariates), leverage_of(evidence.examples.weight(row), level * forecast.lean));
  }
  if (!guide.forecasts()) allow_for(fit.intercept, found.heaviest);
  for (const Fit::Point& each : fit.points)
    allow_for(fit.predicted(each.covariates), leverage_of(each.weight, each.chance));
  return found;
}

// Weights make a sample's size vary, and each row of a short sample moves the intercept more than its chance says.
double shortfall_of(const Guide& guide, double level, const Fit& fit) {
  double expected = 0, found = 0;
  for (const LeanClass& each : guide.classes()) {
    const double chance = std::min(1.0, level * each.leans / each.rows);
    expected += each.rows * chance * (1 - chance);
  }
  for (const Fit::Point& each : fit.points) found += 1 - each.chance;
  return std::max(1.0, expected / found);
}

}  // namespace

double Estimate::low_given(double lowest_seen) const {
  if (z == 0 || lowest_seen >= lowest) return low;
  return low + normal_reach(deviation, jump, z) - normal_reach(deviation, jump + weight * (lowest - lowest_seen), z);
}

// The sum runs in the rows' order, so that twins tie exactly.
Estimate exact_mean(const Evidence& evidence, size_t candidate) {
  std::vector<double> terms(evidence.examples.count);
  for (const Observation& each : evidence.seen[candidate])
    terms[each.row] = each.loss * evidence.examples.weight(each.row);
  const double mean = std::accumulate(terms.begin(), terms.end(), 0.0L) / terms.size();
  return {mean, 0, mean, mean};
}

// A new guide changes the estimate by more than its new rows do, so the correlation is measured, and not assumed.
double Estimator::correlation(const std::vector<Term>& terms, double variance) const {
  double covariance = 0;
  for (size_t index = 0; index < last_terms_.size(); ++index) {
    const Term &before = last_terms_[index], &now = terms[index];
    if (before.chance == 0 || now.chance == 0) continue;
    covariance +=
        double{before.residual} / before.chance * now.residual / now.chance * (1 - std::max(before.chance, now.chance));
  }
  return covariance > 0 ? covariance / std::sqrt(variance * last_variance_) : 0;
}

Estimate Estimator::look(const Evidence& evidence, size_t candidate, const Guide& guide, const Design& design,
                         double risk, double upper_risk) {
  const Fit fit = fit_of(evidence, candidate, guide, design);
  if (fit.points.empty()) return {};
  double total = fit.total, variance = 0;
  std::vector<Residual> residuals;
  residuals.reserve(fit.points.size());
  std::vector<Term> terms(evidence.seen[candidate].size());
  for (const Fit::Point& each : fit.points) {
    const double residual = each.loss - fit.predicted(each.covariates), term = each.weight * residual / each.chance;
    total += term, variance += term * term * (1 - each.chance);
    residuals.push_back({residual, each.weight, each.chance});
    terms[each.index] = {static_cast<float>(std::clamp(each.weight * residual, -1e30, 1e30)),
                         static_cast<float>(each.chance)};
  }
  const double unit = guide.unit / evidence.examples.count, mean = guide.centre + unit * total;
  if (!fit.is_sound) return {mean};

  const double z = looks_.next(correlation(terms, variance), risk);
  last_terms_ = std::move(terms), last_variance_ = variance;
  const Surprises surprises = surprises_of(evidence, candidate, guide, design.level, fit);
  const double shortfall = evidence.examples.weights.empty() ? 1 : shortfall_of(guide, design.level, fit);
  // A fit hides part of its residuals, and its own error adds to the estimate's.
  const double widened = unit * shortfall * std::sqrt(fit.size / (fit.size - fit.fitted));
  const double rounding = kRounding * std::abs(guide.centre);
  return {mean,
          widened * std::sqrt(variance),
          mean - widened * reach(residuals, surprises.gains, 1, z) - rounding,
          mean + widened * reach(residuals, surprises.failures, -1, normal_bar(upper_risk)) + rounding,
          z,
          evidence.lowest,
          widened * largest_jump(surprises.gains),
          surprises.heaviest / evidence.examples.count};
}

}  // namespace rankcore::race
