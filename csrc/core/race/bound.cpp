#include "core/race/bound.hpp"

#include <algorithm>
#include <cmath>

#include "core/race/tune.hpp"

namespace rankcore::race {
namespace {

#define kStake TUNE(STAKE, 0.7)

}  // namespace

double normal_reach(double deviation, double jump, double z) {
  const double scale = std::max(deviation / z, jump / kStake);
  return scale > 0 ? deviation * (deviation / scale) / 2 + z * z / 2 * scale : 0;
}

// For any tilt t, the product over the sample of 1 + (exp(t r) - 1) / chance has the mean exp(t * total). Its largest
// value over t is the likelihood ratio, which follows skewed residuals as no normal approximation does. The tilt stays
// so low that no row, seen or not, could make a factor negative: that is what allows for gains that the sample missed.
double reach(const std::vector<Residual>& residuals, double side, double jump, double z) {
  double total = 0, variance = 0;
  for (const auto& [value, chance] : residuals) {
    total += side * value / chance;
    variance += value * value * (1 - chance) / (chance * chance);
  }
  const double highest = kStake / jump;
  double tilt = std::min(highest, z / std::sqrt(variance)), least = INFINITY;
  if (!std::isfinite(tilt)) return 0;
  for (int step = 0; step < TUNE(STEPS, 3); ++step) {
    double logs = 0, slope = 0;
    for (const auto& [value, chance] : residuals) {
      const double exponent = tilt * side * value;
      if (chance >= 1 || exponent > 30) {
        logs += exponent - std::log(chance), slope += exponent;
      } else {
        const double growth = std::expm1(exponent);
        logs += std::log1p(growth / chance), slope += exponent * (1 + growth) / (chance + growth);
      }
    }
    least = std::min(least, total - (logs - z * z / 2) / tilt);
    // At the best tilt, this divergence is z^2 / 2. It grows about as the tilt's square.
    const double divergence = logs - slope;
    const double next = std::min(highest, tilt * std::min(4.0, z / std::sqrt(std::max(2 * divergence, 0.0))));
    if (std::abs(next - tilt) < 0.1 * tilt) break;
    tilt = next;
  }
  return least;
}

}  // namespace rankcore::race
