#include "bindings/scoring.hpp"

#include "bindings/objective.hpp"
#include "cpu/greedy/graph_scorers.hpp"
#include "cpu/greedy/mixture.hpp"

namespace rankcore {
namespace {

// A converted copy would not outlive the pointer to it.
template <class T>
const T* borrowed(const py::object& values, int64_t size) {
  require(py::isinstance<Array<T>>(values), "an array must be contiguous, and of the kernel's own type");
  const auto array = py::reinterpret_borrow<Array<T>>(values);
  require(array.size() == size, "an array does not fit the rows");
  return array.data();
}

int64_t row_count(py::handle rows) { return rows.attr("examples").cast<int64_t>(); }

SparseMatrix to_sparse(py::handle rows) {
  const int64_t count = row_count(rows);
  const int64_t* starts = borrowed<int64_t>(rows.attr("starts"), count + 1);
  return {count, borrowed<double>(rows.attr("values"), starts[count]),
          borrowed<int>(rows.attr("columns"), starts[count]), starts};
}

Points to_points(py::handle rows) {
  const Matrix exact = to_matrix(rows.attr("exact"));
  const int64_t size = exact.dtype == Dtype::f32 ? sizeof(float) : sizeof(double), group = kPanelGroup * kPanelPoints;
  require((exact.dtype == Dtype::f32 || exact.dtype == Dtype::f64) && exact.columns > 0 &&
              (exact.column_stride == size || exact.columns == 1),
          "points must be contiguous rows of float32 or float64");
  return {exact,
          rows.attr("unit_vectors").cast<bool>(),
          rows.attr("ceiling").cast<double>(),
          borrowed<float>(rows.attr("panels"), ceil_div(exact.rows, group) * group * exact.columns),
          borrowed<double>(rows.attr("squared_lengths"), exact.rows),
          rows.attr("scale").cast<double>()};
}

void score_terms(Scoring& scoring, py::handle objective, py::handle rows) {
  const TermList terms = to_terms(objective);
  scoring.totals = int64_t{terms.curve.sides()} * terms.count();
  if (py::hasattr(rows, "starts")) {
    scoring.make_scorer = [terms, sparse = to_sparse(rows)](const Context&) { return Scorer::sparse(terms, sparse); };
    return;
  }
  const Matrix dense = to_matrix(rows);
  const auto vote_error = rows.attr("vote_error").cast<double>();
  require(dense.columns == terms.columns, "the rows do not fit the objective");
  scoring.make_scorer = [=](const Context& context) { return Scorer::dense(context, terms, dense, vote_error); };
}

void score_graph(Scoring& scoring, py::handle objective, py::handle rows) {
  const int64_t columns = scoring.totals = objective.attr("columns").cast<int64_t>();
  require(columns > 0, "an objective needs columns");
  std::function<std::unique_ptr<Similarities>(const Context&)> matrix;
  Foreknown known{};
  if (py::hasattr(rows, "starts")) {
    matrix = [=, sparse = to_sparse(rows)](const Context& on) { return Similarities::sparse(on, sparse, columns); };
  } else if (py::hasattr(rows, "panels")) {
    const Points points = to_points(rows);
    require(points.exact.rows == columns, "the rows do not fit the objective");
    known = {borrowed<double>(rows.attr("sums"), columns), points.ceiling, rows.attr("whole").cast<bool>()};
    matrix = [points](const Context& on) { return Similarities::of_points(on, points); };
  } else {
    const Matrix dense = to_matrix(rows);
    require(dense.columns == columns, "the rows do not fit the objective");
    matrix = [dense](const Context& on) { return Similarities::dense(on, dense); };
  }
  const auto kind = objective.attr("kind").cast<std::string>();
  const double* constants = kind == "facility" ? nullptr : borrowed<double>(objective.attr("constants"), columns);
  require(kind != "cut" || scoring.count == columns, "a cut needs a square matrix");
  scoring.make_scorer = [=](const Context& on) {
    return kind == "cut" ? cut_scorer(matrix(on), constants) : coverage_scorer(matrix(on), constants, known);
  };
}

void score_mixture(Scoring& scoring, py::handle objective, py::handle rows) {
  const py::tuple objectives = objective.attr("parts"), each_rows = rows.attr("parts");
  const auto weights = to_vector<double>(objective.attr("weights"));
  require(!weights.empty() && objectives.size() == weights.size() && each_rows.size() == weights.size(),
          "a mixture needs rows and a weight for each part");
  std::vector<Scoring> parts;
  for (size_t part = 0; part < weights.size(); ++part) {
    const Scoring& added = parts.emplace_back(objectives[part], each_rows[part]);
    require(added.count == scoring.count, "the parts of a mixture must score the same rows");
    scoring.totals += added.totals;
    scoring.calls_python |= added.calls_python;
  }
  scoring.make_scorer = [parts, weights](const Context& context) {
    std::vector<WeightedScorer> scorers;
    for (size_t part = 0; part < parts.size(); ++part)
      scorers.push_back({parts[part].make_scorer(context), weights[part]});
    return mixture_scorer(std::move(scorers));
  };
}

// A function that is written in Python, and keeps its one subset there.
class PythonScorer : public Scorer {
 public:
  PythonScorer(py::handle function, int64_t rows) : Scorer(rows, 1 << 14), function_(function) {
    screens_ = true;  // One call for a batch of rows costs far less than one for each.
  }

  int64_t totals() const override { return 0; }
  Subset load(const double*, int) const override { return {}; }
  void store(const Subset&, double*) const override {}

  void add(Subset&, int64_t row, int) const override {
    const py::gil_scoped_acquire gil;
    if (row >= 0) function_.attr("add")(row);
  }

 private:
  void unchecked_gains(const Subset&, RowSet rows, double* gains, int) const override {
    const py::gil_scoped_acquire gil;
    Array<int64_t> listed(rows.count);
    for (int64_t k = 0; k < rows.count; ++k) listed.mutable_data()[k] = rows[k];
    const auto results = function_.attr("gains")(listed).cast<Array<double>>();
    require(results.size() == rows.count, "a function must give one gain for each row");
    std::copy_n(results.data(), rows.count, gains);
  }

  const py::handle function_;
};

}  // namespace

Scoring::Scoring(py::handle objective, py::handle rows) : count(row_count(rows)) {
  require(count < int64_t{1} << 31, "the greedy engine takes fewer than 2^31 rows");
  if (py::hasattr(objective, "concave")) {
    score_terms(*this, objective, rows);
  } else if (py::hasattr(objective, "kind")) {
    score_graph(*this, objective, rows);
  } else if (py::hasattr(objective, "parts")) {
    score_mixture(*this, objective, rows);
  } else {
    calls_python = true;
    make_scorer = [objective, rows = count](const Context&) { return std::make_unique<PythonScorer>(objective, rows); };
  }
}

}  // namespace rankcore
