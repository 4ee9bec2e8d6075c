#include "core/race/looks.hpp"

#include <algorithm>
#include <cmath>

namespace rankcore::race {
namespace {

constexpr double kRootHalf = 0.7071067811865476, kNormalPeak = 0.3989422804014327;
constexpr double kHighestBar = 12;
// Looks that are closer than this would need a finer grid. Taking them as further apart only raises the bar.
constexpr double kClosest = 0.93;

double tail(double z) { return std::erfc(z * kRootHalf) / 2; }
double density(double z) { return kNormalPeak * std::exp(-z * z / 2); }

}  // namespace

double normal_bar(double risk) { return Looks().bar_at(0, risk); }

// The log of the chance to pass is concave, so Newton's steps fall toward the bar from above.
double Looks::bar_at(double correlation, double risk) const {
  const double spread = std::sqrt(1 - correlation * correlation);
  double bar = std::min(kHighestBar, std::sqrt(-2 * std::log(std::max(risk, 1e-300))));
  for (int step = 0; step < 50; ++step) {
    double passing = 0, slope = 0;
    for (int i = 0; i < points_; ++i) {
      const double distance = (bar - correlation * values_[i]) / spread;
      passing += chances_[i] * tail(distance), slope += chances_[i] * density(distance) / spread;
    }
    const double next =
        std::clamp(slope > 0 ? bar + std::log(passing / risk) * passing / slope : 0.0, 0.1, kHighestBar);
    const bool settled = std::abs(next - bar) < 1e-2;
    bar = next;
    if (settled) break;
  }
  return bar;
}

double Looks::next(double correlation, double risk) {
  correlation = points_ == 1 ? 0 : std::min(correlation, kClosest);
  const double spread = std::sqrt(1 - correlation * correlation), bar = bar_at(correlation, risk);

  // The cells narrow toward the bar, where the next look's risk lies. Each is stood for by its midpoint.
  std::array<double, kPoints> values, chances;
  const auto edge = [&](double cell) { return bar - (bar + 3) * std::pow(cell / kPoints, 1.5); };
  double above = 0;
  for (int cell = 0; cell <= kPoints; ++cell) {
    const double upper = edge(cell);
    double passing = 0;
    for (int i = 0; i < points_; ++i)
      passing += chances_[i] * (cell < kPoints ? tail((upper - correlation * values_[i]) / spread) : 1);
    if (cell > 0) values[cell - 1] = edge(cell - 0.5), chances[cell - 1] = passing - above;
    above = passing;
  }
  values_ = values, chances_ = chances, points_ = kPoints;
  return bar;
}

}  // namespace rankcore::race
