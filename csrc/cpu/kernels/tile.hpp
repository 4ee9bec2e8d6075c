// Loads sixteen rows as a tile: tile[column * kTileRows + lane], scaled and shifted. With one row in each lane, a
// formula runs at full width for any number of probes, and sums in the same order on every instruction set.
#pragma once

#include "cpu/kernels/decode.hpp"

namespace rankcore {
namespace {

// Cache lines to ask for, a few at a time between other work. A burst would stall on the line buffers.
struct Prefetches {
  static constexpr int kMost = 32 * kTileRows;
  const char* const* next;
  const char* const* end;

  RANKCORE_INLINE void issue(int count) {
    for (; count > 0 && next != end; --count) __builtin_prefetch(*next++);
  }
};

// The same for consecutive lines.
struct ByteRun {
  const char* next;
  int64_t left;

  RANKCORE_INLINE void prefetch_line() {
    if (left <= 0) return;
    __builtin_prefetch(next, 0, 2);
    next += 64, left -= 64;
  }
};

class TileLoader {
 public:
  // The tile starts the scratch memory, with room for `tile_columns` where that is more than the matrix has.
  TileLoader(const Matrix& matrix, RowSet rows, float* scratch, int tile_columns = 0)
      : matrix_(matrix),
        rows_(rows),
        narrow_(matrix.fits_float()),
        long_rows_(!narrow_ && matrix.columns * matrix.column_stride > 512),
        scale_(narrow_ ? static_cast<float>(matrix.scale) : 1),
        shift_(narrow_ ? static_cast<float>(matrix.shift) : 0),
        rows_ahead_(greater<int64_t>(2 * kTileRows, kPrefetchBytes / greater<int64_t>(matrix.row_stride, 1))),
        tile_(scratch),
        staged_(scratch + kTileRows * greater(matrix.columns, tile_columns)),
        wide_(reinterpret_cast<double*>(staged_ + kTileRows * matrix.columns)) {}

  // The tile that starts at this position in the row set. Lanes past the end repeat the last row.
  const float* load(int64_t position) {
    const bool whole_run = !rows_.listed && position + kTileRows <= rows_.count;
    if (column_major(matrix_)) {
      const auto load_run = [&](auto stored) { return load_dense_columns(row_at(position), stored); };
      if (!whole_run || !with_dtype(matrix_.dtype, load_run)) load_scattered_columns(position);
      return tile_;
    }
    const int columns = matrix_.columns;
    if (narrow_ && matrix_.dtype == Dtype::u8 && matrix_.column_stride == 1 && columns >= 16) {
      load_bytes(position, whole_run);
      return tile_;
    }
    const float* lanes[kTileRows];
    if (whole_run && rows_abut(matrix_)) {
      const float* run =
          floats(matrix_.address(row_at(position), 0), matrix_.column_stride, kTileRows * columns, staged_);
      for (int lane = 0; lane < kTileRows; ++lane) lanes[lane] = run + lane * columns;
    } else if (narrow_ && stored_as<float>(matrix_, matrix_.column_stride)) {
      for (int lane = 0; lane < kTileRows; ++lane) {
        lanes[lane] = reinterpret_cast<const float*>(matrix_.address(row_at(position + lane), 0));
      }
    } else {
      for (int lane = 0; lane < kTileRows; ++lane) {
        if (long_rows_)
          for_each_line(position + lane + 2,
                        [](const char* line) __attribute__((always_inline)) { __builtin_prefetch(line); });
        lanes[lane] = floats(matrix_.address(row_at(position + lane), 0), matrix_.column_stride, columns,
                             staged_ + lane * columns);
      }
    }
    transpose(lanes, matrix_.address(row_at(position + rows_ahead_), 0));
    return tile_;
  }

  // The lines of the listed rows in the tile at this position. Runs of rows are prefetched by `load` itself.
  Prefetches upcoming(int64_t position, const char** lines) const {
    const char** end = lines;
    const int count = !rows_.listed ? 0 : long_rows_ ? 4 : kTileRows;
    for (int lane = 0; lane < count; ++lane) for_each_line(position + lane, [&](const char* line) { *end++ = line; });
    return {lines, end};
  }

  // The memory of at most `count` rows from this position on, if it is all in one piece.
  ByteRun bytes(int64_t position, int64_t count) const {
    const bool in_one_piece = !rows_.listed && rows_abut(matrix_);
    return {matrix_.address(row_at(position), 0),
            in_one_piece ? lesser(count, rows_.count - position) * matrix_.row_stride : 0};
  }

  int64_t row_at(int64_t position) const { return rows_[lesser(position, rows_.count - 1)]; }

 private:
  template <class Visitor>
  RANKCORE_INLINE void for_each_line(int64_t position, Visitor visit) const {
    if (position >= rows_.count || column_major(matrix_) || matrix_.column_stride < 0) return;
    const char* row = matrix_.address(rows_[position], 0);
    const int64_t last = lesser<int64_t>((matrix_.columns - 1) * matrix_.column_stride, 31 * 64);
    for (int64_t offset = 0; offset < last; offset += 64) visit(row + offset);
    visit(row + last);
  }

  // Wide cells are scaled here, before rounding; narrow ones later, in vectors.
  const float* floats(const char* source, int64_t stride, int count, float* out) const {
    if (narrow_) return decode(matrix_, source, stride, count, out);
    const double* cells = decode(matrix_, source, stride, count, wide_);
    const double scale = matrix_.scale, shift = matrix_.shift;
    for (int k = 0; k < count; ++k) out[k] = static_cast<float>(read_as<double>(cells + k) * scale - shift);
    return out;
  }

  void load_scattered_columns(int64_t position) {
    const int cells = matrix_.columns * kTileRows;
    const auto each = [](int column) { return column; };
    if (narrow_) {
      gather(matrix_, rows_, position, matrix_.columns, each, tile_, kTileRows);
      const Lanes scale(scale_), shift(shift_);
      for (float* at = tile_; at < tile_ + cells; at += kTileRows) (Lanes::load(at) * scale - shift).store(at);
    } else {
      gather(matrix_, rows_, position, matrix_.columns, each, wide_, kTileRows);
      const double scale = matrix_.scale, shift = matrix_.shift;
      for (int at = 0; at < cells; at += kDoubleWidth) store_narrowed(tile_ + at, widen(wide_ + at) * scale - shift);
    }
  }

  // With the type known, a column's cells are converted in a few instructions. Returns false unless they abut.
  template <class Stored>
  bool load_dense_columns(int64_t row, Stored stored) {
    if (matrix_.row_stride != sizeof stored || matrix_.depth != 1) return false;
    const Matrix matrix = matrix_;
    const Lanes scale(scale_), shift(shift_);
    const bool narrow = narrow_;
    float* const tile = tile_;
    for (int index = 0; index < matrix.columns; ++index) {
      const char* source = matrix.address(row, index);
      for (size_t at = 0; at < kTileRows * sizeof stored; at += 64) __builtin_prefetch(source + 256 + at);
      if (narrow) {
        (load_lanes(source, stored) * scale - shift).store(tile + index * kTileRows);
        continue;
      }
      double wide[kTileRows];
      convert(source, kTileRows, stored, wide);
      for (int lane = 0; lane < kTileRows; lane += kDoubleWidth) {
        store_narrowed(tile + index * kTileRows + lane, widen(wide + lane) * matrix.scale - matrix.shift);
      }
    }
    return true;
  }

  // Transposes words of four bytes, and widens them afterwards: a quarter of the shuffles, and no staging.
  void load_bytes(int64_t position, bool whole_run) {
    const int columns = matrix_.columns;
    const int64_t stride = matrix_.row_stride;
    const Floats scale = scale_ - Floats{}, less_shift = -shift_ - Floats{};
    const Floats scales[] = {scale, scale * 0x1p-8f, scale * 0x1p-16f};
    float* const tile = tile_;
    for (int lane = 0; lane < kTileRows; lane += kWidth) {
      const char* rows[kWidth];
      if (whole_run) {
        const char* first = matrix_.address(rows_.first + position + lane, 0);
        for (int k = 0; k < kWidth; ++k) rows[k] = first + k * stride;
        if (position + 5 * kTileRows <= rows_.count && rows_abut(matrix_)) {
          for (int64_t at = 0; at < kWidth * stride; at += 64) __builtin_prefetch(first + 4 * kTileRows * stride + at);
        }
      } else {
        for (int k = 0; k < kWidth; ++k) rows[k] = matrix_.address(row_at(position + lane + k), 0);
      }
      for (int start = 0; start < columns; start += 16) {
        const int index = lesser(start, columns - 16);  // The last block overlaps the one before it.
        Floats words[4];
        for (int k = 0; k < 4; ++k) words[k] = load_quads(rows + k, index);
        transpose_quads(words);
#pragma GCC unroll 16
        for (int k = 0; k < 16; ++k) {
          // All but the top byte stay in place, and the scale makes up for it. The product is exact, so it may fuse.
          const auto word = reinterpret_cast<FloatBits>(words[k / 4]);
          const auto bytes = reinterpret_cast<Ints>(k % 4 == 3 ? word >> 24 : word & 255 << k % 4 * 8);
          const Floats cells = multiply_add(__builtin_convertvector(bytes, Floats), scales[k % 4 % 3], less_shift);
          write_to(tile + (index + k) * kTileRows + lane, cells);
        }
      }
    }
  }

  // Meanwhile prefetches from `ahead` on, since the reads here jump too much for the hardware to see a stream.
  void transpose(const float* const* lanes, const char* ahead) {
    const int columns = matrix_.columns;
    const float scale = scale_, shift = shift_;
    float* const tile = tile_;
    const int64_t step =
        !rows_.listed && rows_abut(matrix_) ? 4 * kWidth * lesser<int64_t>(matrix_.column_stride, 8) : 0;
    if (columns < 4) {
      for (int index = 0; index < columns; ++index) {
        for (int lane = 0; lane < kTileRows; ++lane) {
          tile[index * kTileRows + lane] = read_as<float>(lanes[lane] + index) * scale - shift;
        }
      }
      return;
    }
    for (int lane = 0; lane < kTileRows; lane += kWidth) {
      const float* rows[kWidth];
      for (int k = 0; k < kWidth; ++k) rows[k] = lanes[lane + k];
      for (int start = 0; start < columns; start += 4) {
        const int index = lesser(start, columns - 4);  // The last block overlaps the one before it.
        for (int64_t offset = 0; offset < step; offset += 64) __builtin_prefetch(ahead + offset);
        ahead += step;
        Floats block[4];
        for (int k = 0; k < 4; ++k) block[k] = load_quads(rows + k, index);
        transpose_quads(block);
        for (int k = 0; k < 4; ++k) write_to(tile + (index + k) * kTileRows + lane, block[k] * scale - shift);
      }
    }
  }

  const Matrix matrix_;
  const RowSet rows_;
  const bool narrow_;
  const bool long_rows_;  // Converting them takes longer than the work on a tile, so they are prefetched meanwhile.
  const float scale_, shift_;
  const int64_t rows_ahead_;
  float* const tile_;
  float* const staged_;
  double* const wide_;
};

}  // namespace
}  // namespace rankcore
