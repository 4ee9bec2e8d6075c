// Prints, for each instruction set that the processor has, a digest of the kernels' results on fixed input. It needs no
// Python, so it also runs under an emulator.
#include <cinttypes>
#include <cstdio>
#include <numeric>

#include "core/hash.hpp"
#include "cpu/balanced_sample.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/forward_selection.hpp"
#include "cpu/greedy/graph_scorers.hpp"
#include "cpu/greedy/mixture.hpp"
#include "cpu/greedy/search.hpp"
#include "cpu/passes.hpp"
#include "cpu/subspace.hpp"

using namespace rankcore;

namespace {

struct Digest {
  uint64_t state = 0;

  void add(double value) { state = scramble(state ^ read_as<uint64_t>(&value)) + 1; }

  template <class Values>
  void add_all(const Values& values) {
    for (const auto value : values) add(static_cast<double>(value));
  }
};

void digest_passes(const Context& context, const Matrix& matrix, Digest& digest) {
  const Summary summary = summarize(context, matrix);
  digest.add_all(summary.sums);
  digest.add(summary.range.low);
  digest.add(summary.range.high);

  std::vector<int> order(matrix.columns);
  std::iota(order.rbegin(), order.rend(), 0);
  const PoolScan scan = scan_pool(context, matrix, order.data(), {2, 3, 1, 0.05f, 9, 0.1, 5});
  for (const Candidate& candidate : scan.candidates) digest.add(candidate.row + candidate.mass);
  digest.add(scan.totals.mass);
  digest.add(scan.totals.frontier);

  const std::vector<int64_t> rows{4, 4100, 17, 3};
  std::vector<float> profiles(kProfileFields * rows.size());
  profile_rows(context, matrix, {0, 4, rows.data()}, order.data(), profiles.data());
  digest.add_all(profiles);

  const Offsets offsets{matrix, order.data(), matrix.columns};
  const std::vector<double> numbers(5 * matrix.columns, 0.3);
  std::vector<double> projected(7 * rows.size());
  project_offsets(context, offsets, {0, 4, rows.data()}, numbers.data(), numbers.data(), 5, projected.data());
  digest.add_all(projected);
  digest.add_all(offset_gram(context, offsets, {0, 4, rows.data()}, numbers.data()));

  digest.add_all(centred_gram(context, matrix));
  std::vector<double> factor(matrix.columns);
  std::iota(factor.begin(), factor.end(), 1);
  std::vector<float> lengths(matrix.rows);
  squared_lengths(context, matrix, factor.data(), 1, lengths.data());
  digest.add_all(lengths);
}

void digest_greedy(const Context& context, const Matrix& matrix, Digest& digest) {
  for (const Concave concave : {Concave::sqrt, Concave::log, Concave::cap}) {
    const TermList terms{{Shape::split, concave, 2, nullptr}, {0, 0, 1}, {1, 2, 2}, {1, 0.5, 0.3}, matrix.columns, {}};
    const auto scorer = Scorer::dense(context, terms, matrix, 0x1p-23);
    Subset subset = scorer->load(std::vector<double>(6).data(), 0);
    Search search{context, *scorer, subset, nullptr, 30, {true, 1}, nullptr};
    lazy_greedy(search);
    digest.add_all(search.picks.rows);
    digest.add_all(search.picks.gains);
  }
}

// Enough points that several threads share one row, and a last group of panels that is not full.
void digest_graphs(const Context& context, bool unit_vectors, Digest& digest) {
  constexpr int64_t kPoints = 2100, kPadded = 2112;
  constexpr int kDimensions = 67;
  std::vector<double> cells(kPoints * kDimensions), lengths(kPoints), caps(kPoints, unit_vectors ? 0.01 : 1.5);
  std::vector<float> panels(kPadded * kDimensions);
  for (int64_t point = 0; point < kPoints; ++point) {
    for (int dimension = 0; dimension < kDimensions; ++dimension) {
      const int64_t at = point * kDimensions + dimension;
      cells[at] = (row_draw(3, at) - 0.5) / 5;
      lengths[point] += cells[at] * cells[at];
      panels[(point / kPanelPoints * kDimensions + dimension) * kPanelPoints + point % kPanelPoints] = cells[at];
    }
  }
  const Matrix exact{
      reinterpret_cast<const char*>(cells.data()), Dtype::f64, kPoints, kDimensions, 1, kDimensions * 8, 8, 0};
  // No product shows the similarity of these short vectors to themselves, so they count as having no length.
  if (unit_vectors) lengths.assign(kPoints, 0);
  const auto matrix = [&] {
    return Similarities::of_points(context, {exact, unit_vectors, 1, panels.data(), lengths.data(), 1});
  };
  std::vector<WeightedScorer> parts;
  parts.push_back({coverage_scorer(matrix(), nullptr, {}), 1});
  parts.push_back({coverage_scorer(matrix(), caps.data(), {}), 0.5});
  parts.push_back({cut_scorer(matrix(), caps.data()), 0.1});
  parts.push_back({coverage_scorer(Similarities::dense(context, exact), nullptr, {}), 2});
  const auto scorer = mixture_scorer(std::move(parts));
  Subset subset = scorer->load(std::vector<double>(scorer->totals()).data(), 0);
  const auto excluded = std::make_unique<bool[]>(kPoints);
  for (int64_t point = 0; point < kPoints; ++point) excluded[point] = point % 140 != 139;
  Search search{context, *scorer, subset, nullptr, 3, {false, 0}, excluded.get()};
  queued_greedy(search, {true, std::nullopt});
  digest.add_all(search.picks.rows);
  digest.add_all(search.picks.gains);
}

template <class Stored, class Make>
void digest_dtype(const Context& context, Dtype dtype, double scale, Digest& digest, Make make) {
  constexpr int64_t kRows = 4203, kSize = sizeof(Stored);
  for (const int columns : {3, 18}) {
    std::vector<Stored> cells;
    for (int64_t k = 0; k < kRows * columns; ++k) cells.push_back(make(row_draw(1, k)));
    const auto* data = reinterpret_cast<const char*>(cells.data());
    digest_passes(context, {data, dtype, kRows, columns, 1, columns * kSize, kSize, 0, scale, 0}, digest);
    digest_greedy(context, {data, dtype, kRows, columns, 1, columns * kSize, kSize, 0, scale, 0}, digest);
    digest_passes(context, {data, dtype, kRows, columns, 1, kSize, kRows * kSize, 0, scale, 0}, digest);
  }
}

}  // namespace

int main() {
  for (const InstructionSet& set : instruction_sets()) {
    if (!set.usable) continue;
    Monitor monitor;
    Team team(3, monitor);
    const Context context{*set.kernels, team};
    Digest digest;
    digest_dtype<float>(context, Dtype::f32, 1, digest, [](double u) { return static_cast<float>(u * u); });
    digest_dtype<double>(context, Dtype::f64, 0.125, digest, [](double u) { return 8 * u; });
    digest_dtype<uint8_t>(context, Dtype::u8, 0.5, digest, [](double u) { return u < 0.3; });
    digest_dtype<uint16_t>(context, Dtype::f16, 1, digest, [](double u) { return static_cast<uint16_t>(u * 0x3C00); });

    for (const bool unit_vectors : {false, true}) digest_graphs(context, unit_vectors, digest);

    std::vector<float> features(5000 * 11);
    for (size_t k = 0; k < features.size(); ++k) features[k] = static_cast<float>(row_draw(2, k) - 0.4);
    digest.add_all(forward_selection(context, features.data(), 5000, 11, std::vector<double>(11, 1).data(), 60));
    std::vector<int8_t> levels(features.size());
    for (size_t k = 0; k < levels.size(); ++k) levels[k] = static_cast<int8_t>(8 * features[k]);
    digest.add_all(balanced_sample(context, std::vector<double>(5000, 0.25).data(), levels.data(), 5000, 11, 3));
    std::printf("%s %016" PRIx64 "\n", set.name.c_str(), digest.state);
  }
}
