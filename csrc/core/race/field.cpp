#include "core/race/field.hpp"

#include <algorithm>
#include <numeric>

#include "core/hash.hpp"
#include "core/race/bound.hpp"

namespace rankcore::race {
namespace {

// A candidate's own regression starts from the guide's, which counts as this many observations.
constexpr double kPriorSize = 60;
// Losses are taken from the guide's centre, so their mean can be off by this share of it.
constexpr double kRounding = 1e-14;

}  // namespace

double Estimate::low_given(double lowest_seen) const {
  if (z == 0 || lowest_seen >= lowest) return low;
  return low + normal_reach(deviation, jump, z) - normal_reach(deviation, jump + weight * (lowest - lowest_seen), z);
}

Field::Field(Examples examples, uint64_t seed) : evidence_{std::move(examples), {}}, seed_(seed) {
  guide_ = std::make_shared<Guide>(evidence_);
  taken_.resize(evidence_.examples.count);
}

void Field::add_candidate() {
  const uint64_t rows = evidence_.examples.count, seed = row_hash(seed_, runners_.size());
  Runner runner;
  runner.start = row_hash(seed, 0) % rows, runner.jitter = row_draw(seed, 1);
  for (int64_t attempt = 2; std::gcd(runner.stride, rows) != 1; ++attempt)
    runner.stride = row_hash(seed, attempt) % rows;
  runners_.push_back(std::move(runner));
  evidence_.seen.emplace_back();
}

void Field::steer(const std::vector<double>& estimates) {
  guide_ = nullptr;
  guide_ = std::make_shared<Guide>(evidence_, estimates);
}

std::vector<uint32_t> Field::draw(size_t candidate, double level) {
  Runner& runner = runners_[candidate];
  const Guide& guide = *guide_;
  const uint64_t rows = evidence_.examples.count;
  runner.guide = guide_, runner.level = level;
  runner.drawn.clear();
  std::vector<uint32_t> drawn;
  for (const Observation& each : evidence_.seen[candidate]) taken_[each.row] = true;
  const double scale = level * rows;
  const uint32_t end = std::min<double>(rows, std::ceil(scale * guide.largest_lean()));
  uint64_t row = runner.start;
  for (uint32_t place = 0; place < end; ++place) {
    if (place + runner.jitter < scale * guide.lean(row) && !taken_[row]) {
      runner.drawn.push_back({static_cast<uint32_t>(row), place, 0});
      drawn.push_back(row);
    }
    row += runner.stride;
    row -= row >= rows ? rows : 0;
  }
  for (const Observation& each : evidence_.seen[candidate]) taken_[each.row] = false;
  return drawn;
}

void Field::set_range(double lowest, double highest) {
  widen(lowest);
  widen(evidence_.highest_possible = highest);
}

void Field::widen(double loss) {
  evidence_.lowest = std::min(evidence_.lowest, loss);
  evidence_.highest = std::max(evidence_.highest, loss);
}

void Field::record(size_t candidate, const double* losses, double risk, double upper_risk) {
  Runner& runner = runners_[candidate];
  std::vector<Observation>& seen = evidence_.seen[candidate];
  seen.reserve(seen.size() + runner.drawn.size());
  for (Observation each : runner.drawn) {
    each.loss = *losses++;
    seen.push_back(each);
    widen(each.loss);
  }
  runner.drawn = std::vector<Observation>();
  const bool finished = static_cast<int64_t>(seen.size()) == evidence_.examples.count;
  runner.estimate = finished ? exact(candidate) : sampled(candidate, risk, upper_risk);
  runner.guide = nullptr;
  if (finished) runner.last_terms = decltype(runner.last_terms)();
}

// The sum runs in the rows' order, so that twins tie exactly.
Estimate Field::exact(size_t candidate) const {
  std::vector<double> terms(evidence_.examples.count);
  for (const Observation& each : evidence_.seen[candidate])
    terms[each.row] = each.loss * evidence_.examples.weight(each.row);
  const double mean = std::accumulate(terms.begin(), terms.end(), 0.0L) / terms.size();
  return {mean, 0, mean, mean, 0, 0, 0, 0};
}

// The regression estimator of survey sampling, on the rows that the last draw's chances put in the sample. Rows that
// only an earlier guide asked for are left out, since their chances under it are no longer known.
Estimate Field::sampled(size_t candidate, double risk, double upper_risk) {
  Runner& runner = runners_[candidate];
  const Guide& guide = *runner.guide;
  const Examples& examples = evidence_.examples;
  const std::vector<Observation>& seen = evidence_.seen[candidate];
  struct Point {
    Covariates covariates;
    double loss, weight, chance;
    size_t index;
  };
  std::vector<Point> points;
  points.reserve(seen.size());
  Regression regression;
  Covariates totals = guide.totals();
  double worst = guide.highest_sound < guide.highest ? guide.highest_sound : evidence_.highest, by_chance = 0;
  double doubt = 0;
  for (size_t index = 0; index < seen.size(); ++index) {
    const Observation& each = seen[index];
    const Forecast forecast = guide.forecast_without(candidate, index);
    const double weight = examples.weight(each.row), chance = std::min(1.0, runner.level * forecast.lean);
    totals[0] += weight * (forecast.covariates[0] - guide.difficulty(each.row));
    worst = std::max(worst, each.loss);
    if (runner.draw(each.place, examples.count) >= chance) continue;
    by_chance += chance < 1, doubt += 1 - chance;
    const double loss = (each.loss - guide.centre) / guide.unit;
    points.push_back({forecast.covariates, loss, weight, chance, index});
    regression.add(forecast.covariates, loss - dot(guide.slopes(), forecast.covariates),
                   weight * weight * (1 - chance + 1e-9) / (chance * chance));
  }
  Covariates slopes = regression.slopes(guide.covariance(), kPriorSize);
  const double intercept = regression.intercept(slopes);
  for (int j = 0; j < kCovariates; ++j) slopes[j] += guide.slopes()[j];

  const double lowest = (evidence_.lowest - guide.centre) / guide.unit;
  const double highest = (worst - guide.centre) / guide.unit;
  double total = intercept * examples.count + dot(slopes, totals), variance = 0, heaviest = 0, usual_doubt = 0;
  std::vector<Residual> residuals;
  std::vector<Surprise> gains, failures;
  for (const LeanClass& each : guide.classes()) {
    const double chance = std::min(1.0, runner.level * each.leans / each.rows),
                 leverage = leverage_of(each.weight, chance);
    usual_doubt += each.rows * chance * (1 - chance);
    gains.push_back({each.room_below / each.weight, leverage});
    failures.push_back({each.room_above / each.weight, leverage});
    heaviest = std::max(heaviest, leverage);
  }
  const auto allow_for = [&](double predicted, double leverage) {
    gains.push_back({predicted - lowest, leverage});
    failures.push_back({highest - predicted, leverage});
  };
  for (const int64_t row : guide.outliers()) {
    const Forecast forecast = guide.forecast(row);
    allow_for(intercept + dot(slopes, forecast.covariates),
              leverage_of(examples.weight(row), runner.level * forecast.lean));
  }
  if (!guide.forecasts()) allow_for(intercept, heaviest);
  residuals.reserve(points.size());
  std::vector<std::pair<float, float>> terms(seen.size());
  double covariance = 0;
  for (const Point& each : points) {
    const double predicted = intercept + dot(slopes, each.covariates), residual = each.loss - predicted;
    const double term = each.weight * residual / each.chance;
    total += term, variance += term * term * (1 - each.chance);
    residuals.push_back({residual, each.weight, each.chance});
    allow_for(predicted, leverage_of(each.weight, each.chance));
    terms[each.index] = {std::clamp(each.weight * residual, -1e30, 1e30), each.chance};
    if (each.index < runner.last_terms.size() && runner.last_terms[each.index].second > 0) {
      const auto [before, chance] = runner.last_terms[each.index];
      covariance += term * before / chance * (1 - std::max<double>(chance, each.chance));
    }
  }
  const double below = largest_jump(gains);

  // A fit hides part of its residuals, and its own error adds to the estimate's.
  const double size = regression.effective_size();
  const double fitted = 1 + regression.covariates_in_use() * size / (size + kPriorSize);
  const double unit = guide.unit / examples.count, mean = guide.centre + unit * total;
  // Rows that were sure to be drawn say nothing about the others.
  if (std::min(size, by_chance) < fitted + 2)
    return {points.empty() ? NAN : mean, INFINITY, -INFINITY, INFINITY, 0, 0, 0, 0};
  // Weights make a sample's size vary, and each row of a short sample moves the intercept more than its chance says.
  const double shortfall = examples.weights.empty() ? 1 : std::max(1.0, usual_doubt / doubt);
  const double widened = unit * shortfall * std::sqrt(size / (size - fitted));
  // A new guide changes the estimate by more than its new rows do, so the correlation of the two looks is measured.
  const double correlation = covariance > 0 ? covariance / std::sqrt(variance * runner.last_variance) : 0;
  const double z = runner.looks.next(correlation, risk);
  runner.last_terms = std::move(terms), runner.last_variance = variance;
  const double rounding = kRounding * std::abs(guide.centre);
  return {mean,
          widened * std::sqrt(variance),
          mean - widened * reach(residuals, gains, 1, z) - rounding,
          mean + widened * reach(residuals, failures, -1, normal_bar(upper_risk)) + rounding,
          z,
          evidence_.lowest,
          widened * below,
          heaviest / examples.count};
}

}  // namespace rankcore::race
