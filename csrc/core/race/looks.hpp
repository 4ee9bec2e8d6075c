// The bar for each of many looks at one growing sample, by Lan and DeMets's error spending.
#pragma once

#include <array>

namespace rankcore::race {

// The z that a normal statistic passes with a chance of `risk`.
double normal_bar(double risk);

class Looks {
 public:
  // The z that a normal statistic first passes at this look with a chance of `risk`. `correlation` is that with the
  // statistic of the look before.
  double next(double correlation, double risk);

 private:
  friend double normal_bar(double risk);
  double bar_at(double correlation, double risk) const;

  static constexpr int kPoints = 24;
  // Where the statistic can be, on the paths that have passed no bar, and with what chance.
  std::array<double, kPoints> values_{}, chances_{1};
  int points_ = 1;
};

}  // namespace rankcore::race
