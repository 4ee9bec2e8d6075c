// Vectors of the instruction set that this file is compiled for. Everything under cpu/kernels has internal linkage and
// uses no standard-library templates, or the linker could hand a wide copy of shared code to a narrow processor.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(RANKCORE_NEON)
#include <arm_neon.h>
#endif

#include "cpu/kernel_table.hpp"

#if defined(__clang__)
#define RANKCORE_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define RANKCORE_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Ints{__VA_ARGS__})
#endif

namespace rankcore {
namespace {

#if defined(__AVX512F__)
constexpr int kWidth = 16;
#define RANKCORE_EACH_QUAD(F) F(0), F(4), F(8), F(12)
#elif defined(__AVX2__)
constexpr int kWidth = 8;
#define RANKCORE_EACH_QUAD(F) F(0), F(4)
#else
constexpr int kWidth = 4;
#define RANKCORE_EACH_QUAD(F) F(0)
#endif

using Floats = float __attribute__((vector_size(4 * kWidth)));
using Ints = int __attribute__((vector_size(4 * kWidth)));
using Doubles = double __attribute__((vector_size(4 * kWidth)));
using FloatBits = uint32_t __attribute__((vector_size(4 * kWidth)));
using DoubleBits = uint64_t __attribute__((vector_size(4 * kWidth)));
constexpr int kDoubleWidth = kWidth / 2;

template <class T>
RANKCORE_INLINE void write_to(void* target, T value) {
  memcpy(target, &value, sizeof value);
}

// GCC would load the vector again for each use, and with AVX-512 each unaligned load spans two cache lines.
template <class Vector>
RANKCORE_INLINE Vector read_once(const void* source) {
  Vector value = read_as<Vector>(source);
#if defined(__AVX512F__)
  asm("" : "+v"(value));
#endif
  return value;
}

RANKCORE_INLINE Floats vector_root(Floats x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xFFFF, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#elif defined(__x86_64__)
  return _mm_sqrt_ps(x);
#elif defined(RANKCORE_NEON)
  return vsqrtq_f32(x);
#else
  return Floats{square_root(x[0]), square_root(x[1]), square_root(x[2]), square_root(x[3])};
#endif
}

RANKCORE_INLINE Doubles vector_root(Doubles x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_pd(0xFF, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_pd(x);
#else
  return Doubles{square_root(x[0]), square_root(x[1])};
#endif
}

// Rounds once or twice, as the processor prefers, so it serves estimates and exact products only.
RANKCORE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#else
  return a * b + c;
#endif
}

// The estimates are good to 1.5 * 2^-12, and differ between processors. Arm's are too coarse to use.
RANKCORE_INLINE Floats estimate_root_plus(Floats x, Floats addend) {
#if defined(__AVX512F__)
  return multiply_add(x, _mm512_maskz_rsqrt14_ps(0xFFFF, x), addend);
#elif defined(__AVX2__)
  return multiply_add(x, _mm256_rsqrt_ps(x), addend);
#elif defined(__x86_64__)
  return multiply_add(x, _mm_rsqrt_ps(x), addend);
#else
  return vector_root(x) + addend;
#endif
}

RANKCORE_INLINE Floats estimate_quotient(Floats a, Floats b) {
#if defined(__AVX512F__)
  return a * _mm512_maskz_rcp14_ps(0xFFFF, b);
#elif defined(__AVX2__)
  return a * _mm256_rcp_ps(b);
#elif defined(__x86_64__)
  return a * _mm_rcp_ps(b);
#else
  return a / b;
#endif
}

// A bit for each lane.
RANKCORE_INLINE uint64_t at_least_mask(Floats x, float threshold) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(x, threshold - Floats{}, _CMP_GE_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(reinterpret_cast<__m256>(x >= threshold));
#elif defined(__x86_64__)
  return _mm_movemask_ps(reinterpret_cast<__m128>(x >= threshold));
#else
  const Ints bits = (x >= threshold) & Ints{1, 2, 4, 8};
  return bits[0] + bits[1] + bits[2] + bits[3];
#endif
}

RANKCORE_INLINE void store_narrowed(float* target, Doubles x) {
  using HalfFloats = float __attribute__((vector_size(2 * kWidth)));
  write_to(target, __builtin_convertvector(x, HalfFloats));
}

// kDoubleWidth floats, as doubles.
RANKCORE_INLINE Doubles widen(const float* source) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtps_pd(0xFF, read_as<__m256>(source));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(read_as<__m128>(source));
#else
  return Doubles{read_as<float>(source), read_as<float>(source + 1)};
#endif
}

RANKCORE_INLINE Doubles widen(const double* source) { return read_as<Doubles>(source); }

// Sixteen bytes from each of rows[0], rows[4], ..., side by side.
template <class Cell>
RANKCORE_INLINE Floats load_quads(const Cell* const* rows, int column) {
#if defined(__AVX2__)
  auto pair = [&](int row) {
    return _mm256_set_m128(read_as<__m128>(rows[row + 4] + column), read_as<__m128>(rows[row] + column));
  };
#if defined(__AVX512F__)
  return _mm512_insertf32x8(_mm512_castps256_ps512(pair(0)), pair(8), 1);
#else
  return pair(0);
#endif
#else
  return read_as<Floats>(rows[0] + column);
#endif
}

// Transposes each 4 x 4 block that the four vectors hold side by side.
RANKCORE_INLINE void transpose_quads(Floats (&v)[4]) {
#define LOW_SINGLES(q) q, q + kWidth, q + 1, q + 1 + kWidth
#define HIGH_SINGLES(q) q + 2, q + 2 + kWidth, q + 3, q + 3 + kWidth
#define LOW_PAIRS(q) q, q + 1, q + kWidth, q + 1 + kWidth
#define HIGH_PAIRS(q) q + 2, q + 3, q + 2 + kWidth, q + 3 + kWidth
  const Floats a = RANKCORE_SHUFFLE(v[0], v[1], RANKCORE_EACH_QUAD(LOW_SINGLES));
  const Floats b = RANKCORE_SHUFFLE(v[2], v[3], RANKCORE_EACH_QUAD(LOW_SINGLES));
  const Floats c = RANKCORE_SHUFFLE(v[0], v[1], RANKCORE_EACH_QUAD(HIGH_SINGLES));
  const Floats d = RANKCORE_SHUFFLE(v[2], v[3], RANKCORE_EACH_QUAD(HIGH_SINGLES));
  v[0] = RANKCORE_SHUFFLE(a, b, RANKCORE_EACH_QUAD(LOW_PAIRS));
  v[1] = RANKCORE_SHUFFLE(a, b, RANKCORE_EACH_QUAD(HIGH_PAIRS));
  v[2] = RANKCORE_SHUFFLE(c, d, RANKCORE_EACH_QUAD(LOW_PAIRS));
  v[3] = RANKCORE_SHUFFLE(c, d, RANKCORE_EACH_QUAD(HIGH_PAIRS));
#undef LOW_SINGLES
#undef HIGH_SINGLES
#undef LOW_PAIRS
#undef HIGH_PAIRS
}

// One float for each row of a tile, with the arithmetic that the shared formulas use.
struct Lanes {
  static constexpr int kParts = kTileRows / kWidth;
  Floats part[kParts];

  Lanes() = default;
  RANKCORE_INLINE explicit Lanes(float value) {
    for (auto& each : part) each = value - Floats{};
  }

  static RANKCORE_INLINE Lanes load(const float* source) {
    Lanes result;
    for (int p = 0; p < kParts; ++p) result.part[p] = read_as<Floats>(source + p * kWidth);
    return result;
  }

  RANKCORE_INLINE void store(float* target) const {
    for (int p = 0; p < kParts; ++p) write_to(target + p * kWidth, part[p]);
  }
};

struct LaneValues {
  alignas(64) float at[kTileRows];
  RANKCORE_INLINE LaneValues(const Lanes& lanes) { lanes.store(at); }
};

// Copies a tile's values, or only `count` where that is fewer. A copy of fixed length needs no call.
template <class T>
RANKCORE_INLINE void store_first(T* target, const void* values, int64_t count) {
  if (count >= kTileRows) {
    memcpy(target, values, kTileRows * sizeof(T));
  } else {
    memcpy(target, values, count * sizeof(T));
  }
}

using rankcore::greater;
using rankcore::lesser;
using rankcore::square_root;

#define RANKCORE_LANEWISE(signature, expression)                         \
  RANKCORE_INLINE Lanes signature {                                      \
    Lanes result;                                                        \
    for (int p = 0; p < Lanes::kParts; ++p) result.part[p] = expression; \
    return result;                                                       \
  }
RANKCORE_LANEWISE(operator+(const Lanes & a, const Lanes & b), a.part[p] + b.part[p])
RANKCORE_LANEWISE(operator-(const Lanes & a, const Lanes & b), a.part[p] - b.part[p])
RANKCORE_LANEWISE(operator*(const Lanes & a, const Lanes & b), a.part[p] * b.part[p])
RANKCORE_LANEWISE(operator/(const Lanes & a, const Lanes & b), a.part[p] / b.part[p])
RANKCORE_LANEWISE(lesser(const Lanes& a, const Lanes& b), lesser(a.part[p], b.part[p]))
RANKCORE_LANEWISE(greater(const Lanes& a, const Lanes& b), greater(a.part[p], b.part[p]))
RANKCORE_LANEWISE(square_root(const Lanes& a), vector_root(a.part[p]))

}  // namespace
}  // namespace rankcore
