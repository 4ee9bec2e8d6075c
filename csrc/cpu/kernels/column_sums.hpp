// Column sums in double precision. Row r goes to partial sum r % 16 in every layout, so every layout rounds alike.
#pragma once

#include "cpu/kernels/decode.hpp"

namespace rankcore {
namespace {

template <class Cell>
class CyclicSum {
 public:
  // Adds cells[k] to sums[k % period]. Meanwhile prefetches as many bytes from `ahead` on.
  void add(const Cell* cells, int64_t count, int64_t period, double* sums, const char* ahead) {
    const int64_t whole = count / period * period;
    Vector low[kVectors], high[kVectors];
    for (int v = 0; v < kVectors; ++v) low[v] = low_[v], high[v] = high_[v];
    for (int64_t start = 0; start < period; start += kTileRows) {
      Doubles total[kTileRows / kDoubleWidth];
      for (int p = 0; p < kTileRows / kDoubleWidth; ++p) total[p] = widen(sums + start + p * kDoubleWidth);
      for (int64_t k = start; k < whole; k += period) {
        for (size_t at = 0; at < kTileRows * sizeof(Cell); at += 64) __builtin_prefetch(ahead + k * sizeof(Cell) + at);
        for (int v = 0; v < kVectors; ++v) {
          const Vector values = read_once<Vector>(cells + k + v * kLanes);
          if constexpr (sizeof(Cell) == sizeof(double)) {
            total[v] += values;
          } else {
            for (int p = 2 * v; p < 2 * v + 2; ++p) total[p] += widen(cells + k + p * kDoubleWidth);
          }
          low[v] = lesser(low[v], values);
          high[v] = greater(high[v], values);
        }
      }
      for (int p = 0; p < kTileRows / kDoubleWidth; ++p) write_to(sums + start + p * kDoubleWidth, total[p]);
    }
    for (int64_t k = whole; k < count; ++k) {
      const Cell value = read_as<Cell>(cells + k);
      sums[k - whole] += value;
      low[0] = lesser(low[0], value - Vector{});
      high[0] = greater(high[0], value - Vector{});
    }
    for (int v = 0; v < kVectors; ++v) low_[v] = low[v], high_[v] = high[v];
  }

  ValueRange range() const {
    ValueRange range{kInfinity, -kInfinity};
    for (int k = 0; k < kTileRows; ++k) {
      range.low = lesser<double>(range.low, low_[k / kLanes][k % kLanes]);
      range.high = greater<double>(range.high, high_[k / kLanes][k % kLanes]);
    }
    return range;
  }

  CyclicSum() {
    for (int v = 0; v < kVectors; ++v) low_[v] = kInfinity - Vector{}, high_[v] = -kInfinity - Vector{};
  }

 private:
  typedef Cell Vector __attribute__((vector_size(sizeof(Floats))));
  static constexpr int kLanes = sizeof(Vector) / sizeof(Cell);
  static constexpr int kVectors = kTileRows / kLanes;
  static constexpr Cell kInfinity = __builtin_inff();
  Vector low_[kVectors], high_[kVectors];
};

double sum_of_partials(const double* partials, int64_t stride) {
  double total = 0;
  for (int lane = 0; lane < kTileRows; ++lane) total += partials[lane * stride];
  return total;
}

template <class Cell>
ValueRange sum_columns_as(const Matrix& matrix, RowSet rows, double* sums, float* scratch) {
  const int columns = matrix.columns;
  const int64_t end = rows.first + rows.count;
  double* partials = reinterpret_cast<double*>(scratch);
  Cell* staged = reinterpret_cast<Cell*>(partials + kTileRows * columns);
  CyclicSum<Cell> sum;

  if (column_major(matrix)) {
    constexpr int64_t kRun = 1024;
    for (int column = 0; column < columns; ++column) {
      memset(partials, 0, kTileRows * sizeof(double));
      for (int64_t row = rows.first; row < end; row += kRun) {
        const int64_t count = lesser(kRun, end - row);
        const char* ahead = row + kRun < end ? matrix.address(row + kRun, column)
                                             : matrix.address(rows.first, lesser(column + 1, columns - 1));
        sum.add(decode(matrix, matrix.address(row, column), matrix.row_stride, count, staged), count, kTileRows,
                partials, ahead);
      }
      sums[column] = sum_of_partials(partials, 1);
    }
    return sum.range();
  }

  memset(partials, 0, kTileRows * columns * sizeof(double));
  for (int64_t row = rows.first; row < end; row += kTileRows) {
    const int64_t count = lesser<int64_t>(kTileRows, end - row);
    const Cell* cells = staged;
    if (rows_abut(matrix)) {
      cells = decode(matrix, matrix.address(row, 0), matrix.column_stride, count * columns, staged);
    } else {
      for (int64_t k = 0; k < count; ++k) {
        Cell* target = staged + k * columns;
        const Cell* decoded = decode(matrix, matrix.address(row + k, 0), matrix.column_stride, columns, target);
        if (decoded != target) memcpy(target, decoded, columns * sizeof(Cell));
      }
    }
    sum.add(cells, count * columns, kTileRows * columns, partials, matrix.address(row, 0) + kPrefetchBytes);
  }
  for (int column = 0; column < columns; ++column) sums[column] = sum_of_partials(partials + column, columns);
  return sum.range();
}

// Sums of bytes are exact in any order, so they are taken in 16-bit integers, many times faster.
class ByteSum {
 public:
  static constexpr int kLanes = sizeof(Floats);
  static constexpr int kMostRows = 256 * kLanes;  // More could overflow.

  // Adds cells[k] to sums[k % columns], for at most kMostRows rows. Meanwhile prefetches from `ahead` on.
  void add(const char* cells, int64_t count, int columns, double* sums, float* scratch, const char* ahead) {
    const int64_t period = int64_t{kLanes} * columns, whole = count / period * period;
    auto* partials = reinterpret_cast<Words*>(scratch);  // Of each vector's even bytes, and of its odd ones.
    memset(partials, 0, 2 * period);
    Bytes low = low_, high = high_;
    for (int64_t start = 0; start < whole; start += period) {
      for (int v = 0; v < columns; ++v) {
        __builtin_prefetch(ahead + start + v * kLanes);
        const Bytes bytes = read_as<Bytes>(cells + start + v * kLanes);
        partials[2 * v] += reinterpret_cast<Words>(bytes) & 255;
        partials[2 * v + 1] += reinterpret_cast<Words>(bytes) >> 8;
        low = lesser(low, bytes);
        high = greater(high, bytes);
      }
    }
    int column = 0;
    auto add_next = [&](int value) {
      sums[column] += value;
      column = column + 1 < columns ? column + 1 : 0;
    };
    if (columns == 1) {
      int total = 0;
      for (int lane = 0; lane < kLanes / 2; ++lane) total += partials[0][lane] + partials[1][lane];
      add_next(total);
    } else {
      for (int v = 0; v < columns; ++v) {
        for (int lane = 0; lane < kLanes / 2; ++lane)
          add_next(partials[2 * v][lane]), add_next(partials[2 * v + 1][lane]);
      }
    }
    for (int64_t k = whole; k < count; ++k) {
      const auto value = read_as<uint8_t>(cells + k);
      add_next(value);
      low = lesser(low, value - Bytes{});
      high = greater(high, value - Bytes{});
    }
    low_ = low, high_ = high;
  }

  ValueRange range() const {
    ValueRange range{255, 0};
    for (int lane = 0; lane < kLanes; ++lane) {
      range = {lesser<double>(range.low, low_[lane]), greater<double>(range.high, high_[lane])};
    }
    return range;
  }

 private:
  typedef uint8_t Bytes __attribute__((vector_size(kLanes)));
  typedef uint16_t Words __attribute__((vector_size(kLanes), may_alias));
  Bytes low_ = ~Bytes{}, high_ = {};
};

// For bytes that lie side by side, row after row or within each column.
ValueRange sum_byte_columns(const Matrix& matrix, RowSet rows, double* sums, float* scratch) {
  const int width = matrix.row_stride == 1 ? 1 : matrix.columns;
  ByteSum sum;
  memset(sums, 0, matrix.columns * sizeof *sums);
  for (int first = 0; first < matrix.columns; first += width) {
    for (int64_t position = 0; position < rows.count; position += ByteSum::kMostRows) {
      const RowSet run = rows.part(position, ByteSum::kMostRows);
      const char* cells = matrix.address(run.first, first);
      const char* ahead = cells + (first + width < matrix.columns ? matrix.column_stride : kPrefetchBytes);
      sum.add(cells, run.count * width, width, sums + first, scratch, ahead);
    }
  }
  return sum.range();
}

ValueRange sum_columns(const Matrix& matrix, RowSet rows, double* sums, float* scratch) {
  const bool dense = matrix.row_stride == 1 || (matrix.column_stride == 1 && rows_abut(matrix));
  if (matrix.dtype == Dtype::u8 && matrix.depth == 1 && dense) return sum_byte_columns(matrix, rows, sums, scratch);
  return (matrix.fits_float() ? sum_columns_as<float> : sum_columns_as<double>)(matrix, rows, sums, scratch);
}

}  // namespace
}  // namespace rankcore
