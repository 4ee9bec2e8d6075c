#include "core/race/bound.hpp"

namespace rankcore::race {
namespace {

// The tilt stays this far below the one at which a surprise would make a factor zero. If a sample has no spread at all,
// its bound then allows for more than the three surprises that would be missed one time in twenty.
constexpr double kStake = 0.8;
constexpr int kMostSteps = 6;
constexpr double kSmallShare = 0.5;

}  // namespace

double normal_reach(double deviation, double jump, double z) {
  const double scale = std::max(deviation / z, jump / kStake);
  return scale > 0 ? deviation * (deviation / scale) / 2 + z * z / 2 * scale : 0;
}

// For any tilt t, the product over the sample of 1 + (exp(t r) - 1) / chance has the mean exp(t * total). Its largest
// value, over t and over a shift of the forecast, is a likelihood ratio, which follows skewed residuals as no normal
// approximation does. No row, drawn or not, may make a factor negative: that allows for what the sample missed.
double reach(const std::vector<Residual>& residuals, const std::vector<Surprise>& surprises, double side, double z) {
  double variance = 0, third = 0, cubes = 0, largest = 0;
  for (const auto& [value, weight, chance] : residuals) {
    const double term = side * value * weight / chance;
    variance += term * term * (1 - chance), third += term * term * term * (1 - chance) * (1 - 2 * chance);
    cubes += term * term * term * (1 - chance) * (2 - chance);
    if (chance < 1) largest = std::max(largest, std::abs(term));
  }
  // The ratio's signed root is normal about a mean that the skew moves.
  const double deviation = std::sqrt(variance), skew = variance > 0 ? third / variance / deviation : 0;
  z = std::max(z - skew / 6, 0.1);
  const double jump = largest_jump(surprises);
  // Where no single row counts for much, the Cornish-Fisher expansion is as good, and takes no logarithms.
  if (z * std::max(jump, largest) < kSmallShare * deviation) return z * deviation - z * z * cubes / variance / 6;

  double tilt = std::min(kStake / jump, z / deviation), shift = 0, least = INFINITY;
  if (!std::isfinite(tilt)) return 0;
  for (int step = 0; step < kMostSteps; ++step) {
    double excess = 0, divergence = 0, pull = 0, stiffness = 0;
    for (const auto& [value, weight, chance] : residuals) {
      if (chance >= 1) continue;
      const double exponent = tilt * weight * (side * value + shift), capped = std::min(exponent, 30.0);
      const double growth = std::expm1(capped), slope = (1 + growth) / (chance + growth);
      const double logarithm = std::log1p(growth / chance) + (exponent - capped);
      excess += exponent / chance - logarithm, divergence += logarithm - exponent * slope;
      pull += weight * (1 / chance - slope), stiffness += weight * weight * (1 - chance) * slope * slope / (1 + growth);
    }
    const double reach = (excess + z * z / 2) / tilt, before = least;
    least = std::min(least, reach);
    if (std::abs(reach - before) < 0.005 * before) break;
    // At the best tilt, the divergence is z^2 / 2. It grows about as the tilt's square.
    if (stiffness > 0) shift -= pull / stiffness / tilt;
    tilt = std::min(kStake / largest_jump(surprises, shift),
                    tilt * std::min(2.0, z / std::sqrt(2 * std::max(divergence, 0.0))));
  }
  return least;
}

}  // namespace rankcore::race
