// How much the default method wants each row in its pool, and what one pass over the rows records.
#pragma once

#include "core/row_profile.hpp"

namespace rankcore {

struct PoolRule {
  float spread_weight, frontier_weight, unsolved_weight, base_interest;
  float mass_limit;
  double rate;  // A row is a candidate when its draw is below `rate * mass`.
  uint64_t seed;
};

template <class V>
RANKCORE_INLINE V row_mass(const RowProfile<V>& row, const PoolRule& rule) {
  const V interest = row.spread * V(rule.spread_weight) + row.frontier * V(rule.frontier_weight) +
                     row.unsolved * V(rule.unsolved_weight) + V(rule.base_interest);
  return lesser(square_root(interest), V(rule.mass_limit));
}

struct Candidate {
  int64_t row;
  double draw;
  float mass;
};

struct ProfileTotals {
  double spread, frontier, unsolved, mass;

  RANKCORE_INLINE void add(const ProfileTotals& other) {
    spread += other.spread;
    frontier += other.frontier;
    unsolved += other.unsolved;
    mass += other.mass;
  }
};

}  // namespace rankcore
