#include "core/race/guide.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace rankcore::race {
namespace {

// The forecast is learned from about this many observations.
constexpr size_t kLessons = 4000, kFewestLessons = 100;
// A candidate that trails by this share of the losses' deviation counts half, and one that trails by more than the
// deviation not at all.
constexpr double kRelevantGap = 0.15;
// Every row's variance is raised by this share of the typical one, and of its room's square.
constexpr double kFloor = 0.02, kRoomShare = 0.1;
constexpr double kUsualDeviations = 3;
// A candidate that trails another by this many of the other's deviations has diverged.
constexpr double kDivergedGap = 1000;

// Four classes to a doubling: the exponent and two bits of the mantissa.
int class_of(float lean) {
  uint32_t bits;
  std::memcpy(&bits, &lean, sizeof bits);
  return bits >> 21;
}

}  // namespace

struct Guide::Lesson {
  int64_t row;
  Tally tally;
  Covariates covariates;
  double loss, variance;
};

Guide::Guide(const Evidence& evidence) : lowest(evidence.lowest), highest(evidence.highest), evidence_(evidence) {
  if (evidence.examples.weights.empty()) {
    const double rows = evidence.examples.count;
    classes_ = {{rows, rows, rows, 0, 0, 1}};
  } else {
    classify();
  }
}

Guide::Guide(const Evidence& evidence, const std::vector<double>& estimates)
    : lowest(evidence.lowest), highest(evidence.highest), evidence_(evidence) {
  set_scale(estimates);
  pool(estimates);
  learn();
  classify();
}

// The scale is that of the candidate with the most evaluations, which is among the best. In the first round it can
// be any, so one that has diverged gives way.
void Guide::set_scale(const std::vector<double>& estimates) {
  const auto size = [&](size_t each) { return std::isnan(estimates[each]) ? 0 : evidence_.seen[each].size(); };
  size_t leader = 0;
  for (size_t each = 0; each < estimates.size(); ++each) {
    if (size(each) > size(leader) || (size(each) == size(leader) && estimates[each] < estimates[leader])) leader = each;
  }
  const auto deviation = [&](size_t each) {
    double squares = 0;
    for (const Observation& seen : evidence_.seen[each])
      squares += (seen.loss - estimates[each]) * (seen.loss - estimates[each]);
    const double root = std::sqrt(squares / size(each));
    return root > 1e-12 * std::abs(estimates[each]) ? root : 0;
  };
  const size_t most = size(leader);
  for (size_t each = 0; each < estimates.size(); ++each) {
    if (2 * size(each) < most || estimates[each] >= estimates[leader]) continue;
    const double own = deviation(each);
    if (own > 0 && estimates[leader] - estimates[each] > kDivergedGap * own) leader = each;
  }
  centre = estimates[leader], unit = deviation(leader);
  if (unit == 0) unit = highest > lowest ? highest - lowest : 1;

  highest_sound = evidence_.highest_possible;
  for (size_t each = 0; each < estimates.size(); ++each) {
    if (estimates[each] - centre > kDivergedGap * unit) continue;
    for (const Observation& seen : evidence_.seen[each]) highest_sound = std::max(highest_sound, seen.loss);
  }
}

float Guide::standardised(double loss) const { return std::clamp((loss - centre) / unit, -1e6, 1e6); }

void Guide::pool(const std::vector<double>& estimates) {
  const size_t rows = evidence_.examples.count;
  tallies_.resize(rows);
  relevance_.resize(estimates.size());
  counted_.resize(estimates.size());
  for (size_t each = 0; each < estimates.size(); ++each) {
    // A candidate far behind says little about the ones that matter.
    const double gap = (estimates[each] - centre) / unit / kRelevantGap;
    if (!(gap * kRelevantGap < 1)) continue;
    const float weight = relevance_[each] = 1 / (1 + std::max(gap, 0.0) * gap);
    counted_[each] = evidence_.seen[each].size();
    if (counted_[each] == rows) anchors_.push_back(each);
    for (const Observation& seen : evidence_.seen[each]) {
      const float loss = standardised(seen.loss);
      Tally& tally = tallies_[seen.row];
      tally.weight += weight, tally.sum += weight * loss, tally.squares += weight * loss * loss;
    }
  }
  std::stable_sort(anchors_.begin(), anchors_.end(), [&](size_t a, size_t b) { return estimates[a] < estimates[b]; });
  anchors_.resize(std::min<size_t>(anchors_.size(), kAnchors));
  // An anchor predicts itself exactly, so the forecast must be learned from the others.
  const size_t observations = std::accumulate(counted_.begin(), counted_.end(), size_t{0});
  if (observations - anchors_.size() * rows < kFewestLessons && !anchors_.empty()) anchors_.pop_back();
  anchor_losses_.resize(rows * anchors_.size());
  for (size_t j = 0; j < anchors_.size(); ++j) {
    for (const Observation& seen : evidence_.seen[anchors_[j]]) {
      anchor_losses_[seen.row * anchors_.size() + j] = standardised(seen.loss);
    }
  }

  // A row's mean shrinks by the variance within rows over that between them.
  double within = 0, freedom = 0, squares = 0, weight = 0;
  for (const Tally& tally : tallies_) {
    if (tally.weight <= 1) continue;
    within += tally.squares - double{tally.sum} * tally.sum / tally.weight, freedom += tally.weight - 1;
    squares += tally.squares, weight += tally.weight;
  }
  const double share = squares > 0 ? std::clamp(within / freedom / (squares / weight), 0.01, 0.9) : 0.5;
  prior_weight_ = share / (1 - share);
}

Guide::Tally Guide::tally_without(size_t candidate, size_t index) const {
  const Observation& seen = evidence_.seen[candidate][index];
  const Tally all = tally(seen.row);
  if (candidate >= counted_.size() || index >= counted_[candidate]) return all;
  const float weight = relevance_[candidate], loss = standardised(seen.loss);
  if (all.weight - weight < 0.01f) return {};
  return {all.weight - weight, all.sum - weight * loss, all.squares - weight * loss * loss};
}

Covariates Guide::covariates(int64_t row, const Tally& tally) const {
  Covariates x{};
  if (tallies_.empty()) return x;
  x[0] = difficulty(tally);
  for (size_t j = 0; j < anchors_.size(); ++j) x[1 + j] = anchor_losses_[row * anchors_.size() + j];
  if (const auto& probes = evidence_.examples.probes; !probes.empty()) {
    for (int j = 0; j < kProbeCovariates; ++j) x[1 + kAnchors + j] = probes[row * kProbeColumns + j];
  }
  return x;
}

// The variance is forecast as a sum of these, each with a share that is learned.
Guide::Spreads Guide::spreads(int64_t row, const Tally& tally, double predicted) const {
  const double below = std::max(predicted - standardised(lowest), 0.0);
  const double above = std::max(standardised(highest) - predicted, 0.0);
  const double doubt = 1 / (tally.weight + prior_weight_);
  const double scatter = tally.weight > 0 ? tally.squares - double{tally.sum} * tally.sum / tally.weight : 0;
  const auto& probes = evidence_.examples.probes;
  const double among_probes = probes.empty() ? 0 : probes[row * kProbeColumns + kProbeCovariates];
  return {1, doubt, std::max(scatter, 0.0) * doubt, among_probes, below * above, below * below};
}

Forecast Guide::forecast(int64_t row, const Tally& tally) const {
  const double weight = evidence_.examples.weight(row);
  if (tallies_.empty()) return {{}, 0, 1, static_cast<float>(weight)};
  const Covariates x = covariates(row, tally);
  const double predicted = intercept_ + dot(slopes_, x), room = std::max(predicted - standardised(lowest), 0.0);
  const double variance = dot(variance_shares_, spreads(row, tally, predicted));
  // Rows that all models fail are sampled too, since that is where a model unlike them would gain.
  // So are rows with a wild covariate, where a candidate's own slopes would give a wild forecast.
  double extreme = room;
  for (const double each : x) extreme = std::max(extreme, std::abs(each) - kUsualDeviations);
  const double lean = weight * std::sqrt(variance + variance_floor_ + kRoomShare * extreme * extreme);
  return {x, room, variance, static_cast<float>(lean)};
}

void Guide::prefetch(int64_t row) const {
  if (!forecasts()) return;
  __builtin_prefetch(&tallies_[row]);
  if (!anchors_.empty()) __builtin_prefetch(&anchor_losses_[row * anchors_.size()]);
  if (const auto& probes = evidence_.examples.probes; !probes.empty()) __builtin_prefetch(&probes[row * kProbeColumns]);
}

Forecast Guide::forecast_without(size_t candidate, size_t index) const {
  return forecast(evidence_.seen[candidate][index].row, tally_without(candidate, index));
}

// Each lesson predicts one observation from all the others.
void Guide::learn() {
  const auto teaches = [&](size_t each) { return std::count(anchors_.begin(), anchors_.end(), each) == 0; };
  size_t total = 0;
  for (size_t each = 0; each < counted_.size(); ++each) total += teaches(each) ? counted_[each] : 0;
  const size_t step = total / kLessons + 1;
  std::vector<Lesson> lessons;
  for (size_t each = 0, index = 0; each < counted_.size(); ++each) {
    if (!teaches(each)) continue;
    for (; index < counted_[each]; index += step) {
      const Observation& seen = evidence_.seen[each][index];
      const Tally tally = tally_without(each, index);
      lessons.push_back({seen.row, tally, covariates(seen.row, tally), standardised(seen.loss), 1});
    }
    index -= counted_[each];
  }
  // Each round weights the regression by the variances of the one before.
  for (int round = 0; round < 2; ++round) {
    Regression regression;
    for (const Lesson& each : lessons) regression.add(each.covariates, each.loss, 1 / each.variance);
    centres_ = regression.means(), covariance_ = regression.covariance();
    slopes_ = regression.slopes(covariance_, kCovariates);
    intercept_ = regression.intercept(slopes_);
    fit_variances(lessons);
  }
}

// Poisson regression with an identity link, by the EM algorithm, which keeps every share positive.
void Guide::fit_variances(std::vector<Lesson>& lessons) {
  std::vector<Spreads> terms;
  std::vector<double> squares;
  // A spread that is only rounding in the lessons must get no share, since it can be large on other rows.
  Spreads totals;
  totals.fill(1e-4 * lessons.size());
  for (const Lesson& each : lessons) {
    const double predicted = intercept_ + dot(slopes_, each.covariates);
    terms.push_back(spreads(each.row, each.tally, predicted));
    squares.push_back((each.loss - predicted) * (each.loss - predicted) + 1e-12);
    for (int j = 0; j < kSpreads; ++j) totals[j] += terms.back()[j];
  }
  for (int j = 0; j < kSpreads; ++j) variance_shares_[j] = 1 / totals[j];
  for (int step = 0; step < 10; ++step) {
    Spreads explained{};
    for (size_t i = 0; i < lessons.size(); ++i) {
      const double ratio = squares[i] / dot(variance_shares_, terms[i]);
      for (int j = 0; j < kSpreads; ++j) explained[j] += ratio * terms[i][j];
    }
    for (int j = 0; j < kSpreads; ++j) variance_shares_[j] *= explained[j] / totals[j];
  }
  double deviations = 0;
  for (const Spreads& each : terms) deviations += std::sqrt(dot(variance_shares_, each));
  variance_floor_ = kFloor * std::pow(deviations / lessons.size(), 2);
  for (size_t i = 0; i < lessons.size(); ++i)
    lessons[i].variance = dot(variance_shares_, terms[i]) + 5 * variance_floor_;
}

void Guide::classify() {
  const Examples& examples = evidence_.examples;
  const double range = tallies_.empty() ? 0 : standardised(highest_sound) - standardised(lowest);
  leans_.resize(examples.count);
  classes_.resize(1 << 10);
  largest_lean_ = 0;
  std::array<std::pair<double, int64_t>, kCovariates> least{}, most{};
  for (int64_t row = 0; row < examples.count; ++row) {
    const Forecast each = forecast(row);
    const double weight = examples.weight(row);
    leans_[row] = each.lean;
    largest_lean_ = std::max(largest_lean_, each.lean);
    const double leverage = weight / each.lean;
    for (int j = 0; j < kCovariates; ++j) {
      totals_[j] += weight * each.covariates[j];
      const double pull = leverage * (each.covariates[j] - centres_[j]);
      if (pull < least[j].first) least[j] = {pull, row};
      if (pull > most[j].first) most[j] = {pull, row};
    }
    LeanClass& its = classes_[class_of(each.lean)];
    its.rows += 1, its.leans += each.lean, its.variance += weight * weight * each.variance;
    its.room_below = std::max(its.room_below, weight * each.room);
    its.room_above = std::max(its.room_above, weight * (range - each.room));
    its.weight = std::max(its.weight, weight);
  }
  for (int j = 0; j < kCovariates; ++j) {
    if (most[j].first > least[j].first) outliers_.insert(outliers_.end(), {least[j].second, most[j].second});
  }
  const auto empty = [](const LeanClass& each) { return each.rows == 0; };
  classes_.erase(std::remove_if(classes_.begin(), classes_.end(), empty), classes_.end());
}

}  // namespace rankcore::race
