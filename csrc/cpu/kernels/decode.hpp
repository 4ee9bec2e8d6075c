// Turns runs of stored cells into floats or doubles.
#pragma once

#include "cpu/kernels/simd.hpp"

namespace rankcore {
namespace {

// How far ahead a pass over consecutive rows prefetches.
constexpr int64_t kPrefetchBytes = 8192;

template <class Stored, class Out>
RANKCORE_INLINE void convert(const char* source, int64_t count, Stored, Out* __restrict out) {
  for (int64_t k = 0; k < count; ++k) out[k] = static_cast<Out>(read_as<Stored>(source + k * sizeof(Stored)));
}

RANKCORE_INLINE void convert(const char* source, int64_t count, Half, float* __restrict out) {
  int64_t k = 0;
#if defined(__F16C__)
  for (; k + 8 <= count; k += 8) write_to(out + k, _mm256_cvtph_ps(read_as<__m128i>(source + 2 * k)));
#elif defined(RANKCORE_NEON)
  for (; k + 4 <= count; k += 4) write_to(out + k, vcvt_f32_f16(read_as<float16x4_t>(source + 2 * k)));
#endif
  for (; k < count; ++k) out[k] = Half{read_as<uint16_t>(source + 2 * k)};
}

// A tile's worth of cells that abut.
template <class Stored>
RANKCORE_INLINE Lanes load_lanes(const char* source, Stored stored) {
  float cells[kTileRows];
  convert(source, kTileRows, stored, cells);
  return Lanes::load(cells);
}

RANKCORE_INLINE Lanes load_lanes(const char* source, float) {
  return Lanes::load(reinterpret_cast<const float*>(source));
}

#if defined(__AVX2__)
// The compiler would widen bytes in short vectors, whose stores a long load must then wait for.
RANKCORE_INLINE Lanes load_lanes(const char* source, uint8_t) {
  Lanes lanes;
  for (int p = 0; p < Lanes::kParts; ++p) {
#if defined(__AVX512F__)
    const auto words = _mm512_maskz_cvtepu8_epi32(0xFFFF, read_as<__m128i>(source));
#else
    const auto words = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(read_as<int64_t>(source + p * kWidth)));
#endif
    lanes.part[p] = __builtin_convertvector(reinterpret_cast<Ints>(words), Floats);
  }
  return lanes;
}
#endif

template <class Out>
RANKCORE_INLINE bool stored_as(const Matrix& matrix, int64_t stride) {
  return matrix.dtype == (sizeof(Out) == 4 ? Dtype::f32 : Dtype::f64) && stride == sizeof(Out) && matrix.depth == 1;
}

// `count` cells, `stride` bytes apart. The result points into the matrix where that needs no conversion, and may then
// be unaligned.
template <class Out>
RANKCORE_INLINE const Out* decode(const Matrix& matrix, const char* source, int64_t stride, int64_t count, Out* out) {
  if (stored_as<Out>(matrix, stride)) return reinterpret_cast<const Out*>(source);
  with_dtype(matrix.dtype, [&](auto stored) {
    if (stride == sizeof stored && matrix.depth == 1) return convert(source, count, stored, out);
    for (int64_t k = 0; k < count; ++k) out[k] = static_cast<Out>(matrix.cell<decltype(stored)>(source + k * stride));
  });
  return out;
}

// Copies a tile's cells one by one to out[k * stride + lane], where the k-th column is `column(k)`. Lanes past the end
// repeat the last row. The same cells of the next tile are prefetched, which suits every layout.
template <class Out, class Column>
RANKCORE_INLINE void gather(const Matrix& shared_matrix, RowSet rows, int64_t position, int count, Column column,
                            Out* __restrict out, int stride) {
  const Matrix matrix = shared_matrix;
  const char* lanes[2 * kTileRows];
  for (int lane = 0; lane < 2 * kTileRows; ++lane) {
    lanes[lane] = matrix.address(rows[lesser(position + lane, rows.count - 1)], 0);
  }
  with_dtype(matrix.dtype, [&](auto stored) {
    for (int k = 0; k < count; ++k) {
      const int64_t offset = column(k) * matrix.column_stride;
      for (int lane = 0; lane < kTileRows; ++lane) {
        __builtin_prefetch(lanes[kTileRows + lane] + offset, 0, 2);
        const char* at = lanes[lane] + offset;
        out[k * stride + lane] = matrix.depth == 1 ? static_cast<Out>(read_as<decltype(stored)>(at))
                                                   : static_cast<Out>(matrix.cell<decltype(stored)>(at));
      }
    }
  });
}

RANKCORE_INLINE int64_t magnitude(int64_t stride) { return stride < 0 ? -stride : stride; }

RANKCORE_INLINE bool column_major(const Matrix& matrix) {
  return magnitude(matrix.row_stride) < magnitude(matrix.column_stride);
}

// Whether one row follows the next without a gap.
RANKCORE_INLINE bool rows_abut(const Matrix& matrix) {
  return matrix.row_stride == matrix.columns * matrix.column_stride;
}

}  // namespace
}  // namespace rankcore
