#include "core/race/field.hpp"

#include <algorithm>
#include <numeric>

#include "core/hash.hpp"

namespace rankcore::race {

Field::Field(Examples examples, uint64_t seed) : evidence_{std::move(examples), {}}, seed_(seed) {
  guide_ = std::make_shared<Guide>(evidence_);
  taken_.resize(evidence_.examples.count);
}

void Field::add_candidate() {
  const uint64_t rows = evidence_.examples.count, seed = row_hash(seed_, runners_.size());
  Runner runner;
  runner.start = row_hash(seed, 0) % rows, runner.design.jitter = row_draw(seed, 1);
  for (int64_t attempt = 2; std::gcd(runner.stride, rows) != 1; ++attempt)
    runner.stride = row_hash(seed, attempt) % rows;
  runners_.push_back(std::move(runner));
  evidence_.seen.emplace_back();
}

void Field::steer(const std::vector<double>& estimates) { guide_ = std::make_shared<Guide>(evidence_, estimates); }

std::vector<uint32_t> Field::draw(size_t candidate, double level) {
  Runner& runner = runners_[candidate];
  const Guide& guide = *guide_;
  const uint64_t rows = evidence_.examples.count;
  runner.guide = guide_, runner.design.level = level;
  runner.drawn.clear();
  std::vector<uint32_t> drawn;
  for (const Observation& each : evidence_.seen[candidate]) taken_[each.row] = true;
  const uint32_t end = std::min<double>(rows, std::ceil(level * rows * guide.largest_lean()));
  uint64_t row = runner.start;
  for (uint32_t place = 0; place < end; ++place) {
    if (runner.design.takes(place, guide.lean(row), rows) && !taken_[row]) {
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
  if (static_cast<int64_t>(seen.size()) == evidence_.examples.count) {
    runner.estimate = exact_mean(evidence_, candidate), runner.estimator = Estimator();
  } else {
    runner.estimate = runner.estimator.look(evidence_, candidate, *runner.guide, runner.design, risk, upper_risk);
  }
  runner.guide = nullptr;
}

}  // namespace rankcore::race
