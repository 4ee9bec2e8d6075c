#include "cpu/greedy/mixture.hpp"

#include <algorithm>

namespace rankcore {
namespace {

class MixtureScorer : public Scorer {
 public:
  explicit MixtureScorer(std::vector<WeightedScorer> parts)
      : Scorer(parts[0].scorer->rows(), parts[0].scorer->task_rows()), parts_(std::move(parts)) {
    for (const auto& [scorer, weight] : parts_) {
      task_rows_ = lesser(task_rows_, scorer->task_rows());
      screens_ |= scorer->screens() && weight > 0;
      costly_ |= scorer->costly();
    }
  }

  int64_t totals() const override {
    int64_t count = 0;
    for (const auto& part : parts_) count += part.scorer->totals();
    return count;
  }

  Subset load(const double* totals, int member) const override {
    Subset subset;
    for (const auto& part : parts_) {
      subset.parts.push_back(part.scorer->load(totals, member));
      totals += part.scorer->totals();
    }
    return subset;
  }

  void store(const Subset& subset, double* totals) const override {
    for (size_t part = 0; part < parts_.size(); ++part) {
      parts_[part].scorer->store(subset.parts[part], totals);
      totals += parts_[part].scorer->totals();
    }
  }

  void bounds(const Subset& subset, RowSet rows, float* bounds, int member) const override {
    std::vector<double> sums(rows.count);
    weighted_sums(subset, rows, sums.data(), bounds, member);
    std::transform(sums.begin(), sums.end(), bounds, [](double sum) { return round_up(sum); });
  }

  void add(Subset& subset, int64_t row, int member) const override {
    for (size_t part = 0; part < parts_.size(); ++part) parts_[part].scorer->add(subset.parts[part], row, member);
  }

 private:
  void unchecked_gains(const Subset& subset, RowSet rows, double* gains, int member) const override {
    weighted_sums(subset, rows, gains, nullptr, member);
  }

  // Given room for bounds, it takes those in place of gains wherever they are cheaper and bound the sum.
  void weighted_sums(const Subset& subset, RowSet rows, double* sums, float* bounds, int member) const {
    std::vector<double> gains(rows.count);
    std::fill_n(sums, rows.count, 0.0);
    for (size_t part = 0; part < parts_.size(); ++part) {
      const auto& [scorer, weight] = parts_[part];
      if (bounds && scorer->screens() && weight > 0) {
        scorer->bounds(subset.parts[part], rows, bounds, member);
        std::copy_n(bounds, rows.count, gains.begin());
      } else {
        scorer->gains(subset.parts[part], rows, gains.data(), member);
      }
      for (int64_t k = 0; k < rows.count; ++k) sums[k] += weight * gains[k];
    }
  }

  const std::vector<WeightedScorer> parts_;
};

}  // namespace

std::unique_ptr<Scorer> mixture_scorer(std::vector<WeightedScorer> parts) {
  return std::make_unique<MixtureScorer>(std::move(parts));
}

}  // namespace rankcore
