// Least squares on a few covariates, with a prior.
#pragma once

#include <array>
#include <cmath>

namespace rankcore::race {

// Unused covariates are zero, so that every loop has a fixed length.
constexpr int kCovariates = 8;
using Covariates = std::array<double, kCovariates>;
using Gram = std::array<Covariates, kCovariates>;

template <size_t N>
double dot(const std::array<double, N>& first, const std::array<double, N>& second) {
  double sum = 0;
  for (size_t j = 0; j < N; ++j) sum += first[j] * second[j];
  return sum;
}

class Regression {
 public:
  void add(const Covariates& x, double y, double weight) {
    weight_ += weight;
    squared_weights_ += weight * weight;
    y_ += weight * y;
    for (int j = 0; j < kCovariates; ++j) {
      const double weighted = weight * x[j];
      x_[j] += weighted;
      xy_[j] += weighted * y;
      for (int k = 0; k < kCovariates; ++k) xx_[j][k] += weighted * x[k];
    }
  }

  // How many equally weighted observations would say as much.
  double effective_size() const { return weight_ > 0 ? weight_ * weight_ / squared_weights_ : 0; }

  int covariates_in_use() const {
    int count = 0;
    for (int j = 0; j < kCovariates; ++j) count += xx_[j][j] > 0;
    return count;
  }

  Covariates means() const {
    Covariates means{};
    for (int j = 0; j < kCovariates && weight_ > 0; ++j) means[j] = x_[j] / weight_;
    return means;
  }

  Gram covariance() const {
    Gram gram{};
    for (int j = 0; j < kCovariates && weight_ > 0; ++j) {
      for (int k = 0; k < kCovariates; ++k) gram[j][k] = (xx_[j][k] - x_[j] * x_[k] / weight_) / weight_;
    }
    return gram;
  }

  // The slopes, as if `size` more observations with the given covariance had shown slopes of zero.
  Covariates slopes(const Gram& prior, double size) const {
    Covariates slopes{};
    if (!(weight_ > 0)) return slopes;
    Gram gram = covariance();
    for (int j = 0; j < kCovariates; ++j) {
      slopes[j] = (xy_[j] - x_[j] * y_ / weight_) / weight_;
      for (int k = 0; k < kCovariates; ++k) gram[j][k] += size / effective_size() * prior[j][k];
    }
    // Gauss-Jordan elimination. A covariate that repeats earlier ones gets no slope.
    for (int j = 0; j < kCovariates; ++j) {
      const double pivot = gram[j][j];
      const double scale = pivot > 1e-6 * xx_[j][j] / weight_ && pivot > 1e-30 ? 1 / pivot : 0;
      for (double& each : gram[j]) each *= scale;
      slopes[j] *= scale;
      for (int i = 0; i < kCovariates; ++i) {
        const double factor = i == j ? 0 : gram[i][j];
        for (int k = 0; k < kCovariates; ++k) gram[i][k] -= factor * gram[j][k];
        slopes[i] -= factor * slopes[j];
      }
    }
    return slopes;
  }

  double intercept(const Covariates& slopes) const { return weight_ > 0 ? (y_ - dot(slopes, x_)) / weight_ : 0; }

 private:
  double weight_ = 0, squared_weights_ = 0, y_ = 0;
  Covariates x_{}, xy_{};
  Gram xx_{};
};

}  // namespace rankcore::race
