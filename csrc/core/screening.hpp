// Screening: gains in single precision, with estimated roots and reciprocals, widened into sure upper bounds.
#pragma once

#include "core/objective.hpp"

namespace rankcore {

// Whether single precision has the range for this curve. Bounds on a gain that can be negative are not relative.
RANKCORE_INLINE bool screenable(const Curve& curve) {
  const bool has_unit = curve.concave == Concave::log || curve.concave == Concave::sigmoid;
  return curve.submodular() && curve.concave != Concave::custom && curve.parameter < 1e12 &&
         (!has_unit || curve.parameter > 1e-12);
}

// Covers two estimates of relative error 1.5 * 2^-12 each, and the rounding of the sum.
RANKCORE_INLINE float screening_factor(int terms) { return 1.0008f + terms * 0x1p-23f; }

// Keeps an estimated root away from zero, where it is not a number.
constexpr float kSmallestBase = 1e-36f;

template <Concave kConcave, class Math, class V = typename Math::V>
RANKCORE_INLINE V screening_base(V base) {
  return kConcave == Concave::sqrt ? greater(base, Math::constant(kSmallestBase)) : base;
}

// What one term of weight 1 may lose when its vote is off by `vote_error`, or to kSmallestBase.
template <Concave kConcave>
RANKCORE_INLINE double screening_slack(double vote_error, const Foothold<double>& at, const Curve& curve) {
  return rise<kConcave, ScalarMath>(vote_error, at, curve) + (kConcave == Concave::sqrt ? 2e-18 : 0);
}

// Hinge's gain on one term is min(vote + extra, base): `base` is the room below the ceiling, and `extra` the surplus
// above it. Both are widened by more than single precision loses, but a room of zero stays zero.
template <class Math, class V = typename Math::V>
RANKCORE_INLINE Foothold<V> hinge_screening_foothold(V total, const Curve& curve) {
  const V zero = Math::constant(0), least = Math::constant(kSmallestBase);
  const V room = (Math::constant(curve.parameter) - total) * Math::constant(1 + 0x1p-21);
  return {room > zero ? room + least : zero, greater(-room, zero) + least};
}

// Hinge's terms have both signs, so their sum may be off by this share of the sum of their magnitudes.
RANKCORE_INLINE float hinge_screening_error(int terms) { return (terms + 8) * 0x1p-23f; }

// A float that is not below the gain, and is zero only if the gain is.
RANKCORE_INLINE float round_up(double gain) {
  return gain > 0   ? greater(static_cast<float>(gain * (1 + 0x1p-23)), 0x1p-126f)
         : gain < 0 ? static_cast<float>(greater(gain * (1 - 0x1p-23), -0x1p127))
                    : static_cast<float>(gain);
}

}  // namespace rankcore
