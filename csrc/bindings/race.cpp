#include "bindings/cpu_kernels.hpp"
#include "core/race/field.hpp"

namespace rankcore {
namespace {

using race::Field;

void require_candidate(const Field& field, size_t candidate) { require(candidate < field.size(), "no such candidate"); }

// The mean, its bounds, and its standard error.
std::array<double, 4> summary(const Field& field, size_t candidate) {
  const race::Estimate& each = field.estimate(candidate);
  const race::Evidence& evidence = field.evidence();
  // While all losses are equal, nothing says how far another could be from them.
  if (each.z > 0 && evidence.lowest == evidence.highest) return {each.mean, -INFINITY, INFINITY, INFINITY};
  const double low = each.low_given(evidence.lowest);
  return {each.mean, low, each.high, each.z > 0 ? (each.mean - low) / each.z : each.deviation};
}

}  // namespace

void bind_race(py::module_& module) {
  using namespace pybind11::literals;
  py::class_<Field> field(module, "RaceField");
  field.def(py::init([](int64_t rows, const Array<double>& weights, const Array<float>& probes, uint64_t seed) {
              require(rows >= 1 && rows < int64_t{1} << 31, "a race has from 1 to 2^31 - 1 rows");
              require(weights.size() == 0 || weights.size() == rows, "each row needs a weight");
              require(probes.size() == 0 || probes.size() == rows * race::kProbeColumns, "each row needs its probes");
              return std::make_unique<Field>(race::Examples{rows,
                                                            {weights.data(), weights.data() + weights.size()},
                                                            {probes.data(), probes.data() + probes.size()}},
                                             seed);
            }),
            "rows"_a, "weights"_a, "probes"_a, "seed"_a);
  field.def(
      "add_candidates",
      [](Field& self, size_t count) {
        while (count--) self.add_candidate();
      },
      "count"_a);
  field.def("set_range", &Field::set_range, "lowest"_a, "highest"_a);
  field.def(
      "steer",
      [](Field& self, const Array<double>& estimates) {
        require(static_cast<size_t>(estimates.size()) == self.size(), "each candidate needs an estimate");
        const std::vector<double> listed(estimates.data(), estimates.data() + estimates.size());
        bool any = false;
        for (size_t i = 0; i < listed.size(); ++i) any |= std::isfinite(listed[i]) && !self.evidence().seen[i].empty();
        if (any) self.steer(listed);
      },
      "estimates"_a);
  field.def("lean_classes", [](const Field& self) {
    std::vector<double> cells;
    for (const auto& each : self.guide().classes())
      cells.insert(cells.end(), {each.rows, each.leans / each.rows, each.variance});
    return to_array(std::move(cells)).reshape({-1, 3});
  });
  field.def(
      "draw",
      [](Field& self, size_t candidate, double level) {
        require_candidate(self, candidate);
        require(level > 0, "the level must be above 0");
        return to_array(self.draw(candidate, level));
      },
      "candidate"_a, "level"_a);
  field.def(
      "record",
      [](Field& self, size_t candidate, const Array<double>& losses, double risk, double upper_risk) {
        require_candidate(self, candidate);
        require(self.awaits(candidate, losses.size()), "each row that was drawn needs a loss");
        self.record(candidate, losses.data(), risk, upper_risk);
      },
      "candidate"_a, "losses"_a, "risk"_a, "upper_risk"_a);
  field.def("estimates", [](const Field& self) {
    std::vector<double> cells;
    for (size_t candidate = 0; candidate < self.size(); ++candidate) {
      for (const double each : summary(self, candidate)) cells.push_back(each);
    }
    return to_array(std::move(cells)).reshape({py::ssize_t(self.size()), py::ssize_t{4}});
  });
  field.def(
      "estimate",
      [](const Field& self, size_t candidate) {
        require_candidate(self, candidate);
        const auto each = summary(self, candidate);
        return std::tuple(each[0], each[1], each[2]);
      },
      "candidate"_a);

  module.def(
      "spending_bars",
      [](const std::vector<double>& correlations, const std::vector<double>& risks) {
        require(correlations.size() == risks.size(), "each look needs a correlation and a risk");
        race::Looks looks;
        std::vector<double> bars;
        for (size_t look = 0; look < risks.size(); ++look) bars.push_back(looks.next(correlations[look], risks[look]));
        return bars;
      },
      "correlations"_a, "risks"_a);
}

}  // namespace rankcore
