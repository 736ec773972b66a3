// A thin layer over the compiler's portable vector types. A Vec is as wide as the instruction set being built.
#pragma once

#include <utility>

#include "table.h"

#if defined(__AVX2__)
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"  // GCC 12 warns falsely about its own AVX-512 intrinsics
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

namespace s2s {
namespace {

#if defined(__AVX512F__)
constexpr Size LANES = 16, REGISTERS = 32;
#elif defined(__AVX2__)
constexpr Size LANES = 8, REGISTERS = 16;
#elif defined(__aarch64__)
constexpr Size LANES = 4, REGISTERS = 32;
#else
constexpr Size LANES = 4, REGISTERS = 16;
#endif

typedef float Vec __attribute__((vector_size(4 * LANES)));
typedef int32_t IntVec __attribute__((vector_size(4 * LANES)));
typedef uint32_t BitVec __attribute__((vector_size(4 * LANES)));
typedef float Vec4 __attribute__((vector_size(16)));

constexpr float INF = __builtin_inff();

template <class T>
S2S_INLINE T min(T a, T b) { return b < a ? b : a; }
template <class T>
S2S_INLINE T max(T a, T b) { return a < b ? b : a; }
S2S_INLINE Size round_up(Size n, Size unit) { return (n + unit - 1) / unit * unit; }

S2S_INLINE Vec splat(float x) { return x - Vec{}; }

S2S_INLINE IntVec lane_numbers() {
  IntVec numbers{};
  for (int lane = 0; lane < LANES; ++lane) numbers[lane] = lane;
  return numbers;
}

// Converts the number in each lane, as static_cast does. GCC has the built-in function only from version 9.
template <class To, class From>
S2S_INLINE To convert(From from) {
#if defined(__clang__) || __GNUC__ >= 9
  return __builtin_convertvector(from, To);
#else
  To to{};
  for (Size lane = 0; lane < LANES; ++lane) to[lane] = from[lane];
  return to;
#endif
}

template <class V = Vec>
S2S_INLINE V load(const float* from) {
  V v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
S2S_INLINE void store(float* to, V v) { __builtin_memcpy(to, &v, sizeof v); }

// A loop body loads and stores through one of these two: Whole for a full vector, and Tail for the few floats that end
// a row. Tail fills the other lanes with `fill`.
struct Whole {
  S2S_INLINE Vec load(const float* from, float = 0) const { return s2s::load(from); }
  S2S_INLINE void store(float* to, Vec v) const { s2s::store(to, v); }
};

struct Tail {
  Size count;
  Vec load(const float* from, float fill = 0) const {
    Vec v = splat(fill);
    for (Size lane = 0; lane < count; ++lane) v[lane] = from[lane];
    return v;
  }
  void store(float* to, Vec v) const {
    for (Size lane = 0; lane < count; ++lane) to[lane] = v[lane];
  }
};

// Calls body(index, lanes) along `size` floats, so that a kernel is written once for whole vectors and the tail.
template <class Body>
S2S_INLINE void each_vector(Size size, Body body) {
  Size i = 0;
  for (; i + LANES <= size; i += LANES) body(i, Whole{});
  if (i < size) body(i, Tail{size - i});
}

template <class Combine>
S2S_INLINE float reduce(Vec v, Combine combine) {
  Vec4 quarters[LANES / 4];
  __builtin_memcpy(quarters, &v, sizeof v);
  for (Size half = LANES / 8; half > 0; half /= 2)
    for (Size i = 0; i < half; ++i) quarters[i] = combine(quarters[i], quarters[i + half]);
  const Vec4 q = quarters[0];
  return combine(combine(q[0], q[2]), combine(q[1], q[3]));
}

S2S_INLINE float sum(Vec v) { return reduce(v, [](auto a, auto b) { return a + b; }); }
S2S_INLINE float largest(Vec v) { return reduce(v, [](auto a, auto b) { return max(a, b); }); }

// Returns the sum of term(index, lanes) along `size` floats. It keeps four sums, so that none waits for the one before.
template <class Term>
S2S_INLINE float sum_along(Size size, Term term) {
  Vec a{}, b{}, c{}, d{};
  Size i = 0;
  for (; i + 4 * LANES <= size; i += 4 * LANES) {
    a += term(i, Whole{}), b += term(i + LANES, Whole{});
    c += term(i + 2 * LANES, Whole{}), d += term(i + 3 * LANES, Whole{});
  }
  each_vector(size - i, [&](Size j, auto lanes) { a += term(i + j, lanes); });
  return sum((a + b) + (c + d));
}

// Returns every second lane of a and then of b, starting with lane FIRST.
template <int FIRST, int... LANE>
S2S_INLINE Vec alternate(Vec a, Vec b, std::integer_sequence<int, LANE...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (2 * LANE + FIRST)...);
#else
  return __builtin_shuffle(a, b, IntVec{(2 * LANE + FIRST)...});
#endif
}

S2S_INLINE Vec evens(Vec a, Vec b) { return alternate<0>(a, b, std::make_integer_sequence<int, LANES>{}); }
S2S_INLINE Vec odds(Vec a, Vec b) { return alternate<1>(a, b, std::make_integer_sequence<int, LANES>{}); }

// Returns a vector whose lane i is sum(term(first + i)). This takes far fewer shuffles than separate sums.
template <Size COUNT = LANES, class Term>
S2S_INLINE Vec lane_sums(Size first, Term term) {
  if constexpr (COUNT == 1) {
    return term(first);
  } else {
    const Vec a = lane_sums<COUNT / 2>(first, term), b = lane_sums<COUNT / 2>(first + COUNT / 2, term);
    return evens(a, b) + odds(a, b);
  }
}

// Returns a mask in which bit i is set if v[i] >= floor.
S2S_INLINE uint32_t lanes_at_least(Vec v, float floor) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask((__m512)v, (__m512)splat(floor), _CMP_GE_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps((__m256)(v >= floor));
#else
  uint32_t bits = 0;
  for (Size lane = 0; lane < LANES; ++lane) bits |= (v[lane] >= floor) << lane;
  return bits;
#endif
}

// Computes e^x as 2^n e^r with |r| <= ln(2) / 2, and e^r by its series. The relative error is under 3e-7. The result is
// exactly 0 where it would be denormal, and NaN for NaN.
S2S_INLINE Vec exp(Vec x) {
  constexpr float ROUNDER = 12582912.0f;  // 1.5 * 2^23: adding it leaves the nearest integer in the low bits
  const Vec clamped = min(max(x, splat(-87.0f)), splat(88.0f));
  const Vec shifted = clamped * 1.44269504f + ROUNDER;
  const Vec n = shifted - ROUNDER;
  const Vec r = clamped - n * 0.693359375f + n * 2.12194440e-4f;  // ln(2) in two parts keeps r exact
  Vec series = r * (1.0f / 720) + 1.0f / 120;
  series = series * r + 1.0f / 24;
  series = series * r + 1.0f / 6;
  series = series * r + 0.5f;
  series = series * r + 1.0f;
  series = series * r + 1.0f;
  const Vec power = (Vec)(((BitVec)shifted + 127u) << 23);
  return x < -87.0f ? Vec{} : series * power;
}

S2S_INLINE Vec sigmoid(Vec x) { return 1.0f / (1.0f + exp(-x)); }
S2S_INLINE Vec tanh(Vec x) { return 2.0f * sigmoid(x + x) - 1.0f; }

// Transposes a square of LANES columns and up to LANES rows. Missing rows count as zeros.
S2S_INLINE void transpose_square(const float* from, Size from_stride, Size rows, float* to, Size to_stride) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  // AVX2 shuffles quickly only within each half of a vector, so the loads put the halves in their places.
  const auto half = [&](Size row, Size col) {
    return row < rows ? _mm_loadu_ps(from + row * from_stride + col) : _mm_setzero_ps();
  };
  for (Size col = 0; col < LANES; col += 4) {
    __m256 r[4];
#pragma GCC unroll 4
    for (Size i = 0; i < 4; ++i) r[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(half(i, col)), half(i + 4, col), 1);
    const __m256 low01 = _mm256_unpacklo_ps(r[0], r[1]), high01 = _mm256_unpackhi_ps(r[0], r[1]);
    const __m256 low23 = _mm256_unpacklo_ps(r[2], r[3]), high23 = _mm256_unpackhi_ps(r[2], r[3]);
    store(to + col * to_stride, _mm256_shuffle_ps(low01, low23, 0x44));
    store(to + (col + 1) * to_stride, _mm256_shuffle_ps(low01, low23, 0xEE));
    store(to + (col + 2) * to_stride, _mm256_shuffle_ps(high01, high23, 0x44));
    store(to + (col + 3) * to_stride, _mm256_shuffle_ps(high01, high23, 0xEE));
  }
#else
  Vec a[LANES], b[LANES];
#pragma GCC unroll 16
  for (Size i = 0; i < LANES; ++i) a[i] = i < rows ? load(from + i * from_stride) : Vec{};
#pragma GCC unroll 4
  for (Size done = 1; done < LANES; done *= 2) {
#pragma GCC unroll 16
    for (Size i = 0; i < LANES / 2; ++i)
      b[i] = evens(a[2 * i], a[2 * i + 1]), b[i + LANES / 2] = odds(a[2 * i], a[2 * i + 1]);
#pragma GCC unroll 16
    for (Size i = 0; i < LANES; ++i) a[i] = b[i];
  }
#pragma GCC unroll 16
  for (Size i = 0; i < LANES; ++i) store(to + i * to_stride, a[i]);
#endif
}

// Sets to[col][row] = from[row][col]. Each row of `to` must have room for whole vectors, since it may be padded with
// zeros.
inline void transpose(const float* from, Size from_stride, Size rows, Size cols, float* to, Size to_stride) {
  for (; LANES >= 8 && cols >= LANES; cols -= LANES, from += LANES, to += LANES * to_stride)
    for (Size row = 0; row < rows; row += LANES)
      transpose_square(from + row * from_stride, from_stride, rows - row, to + row, to_stride);
  const Size whole_rows = rows / 4 * 4, whole_cols = cols / 4 * 4;
  for (Size row = 0; row < whole_rows; row += 4) {
    for (Size col = 0; col < whole_cols; col += 4) {
      const float* in = from + row * from_stride + col;
      const Vec4 a = load<Vec4>(in), b = load<Vec4>(in + from_stride);
      const Vec4 c = load<Vec4>(in + 2 * from_stride), d = load<Vec4>(in + 3 * from_stride);
      const Vec4 ab0{a[0], b[0], a[1], b[1]}, ab1{a[2], b[2], a[3], b[3]};
      const Vec4 cd0{c[0], d[0], c[1], d[1]}, cd1{c[2], d[2], c[3], d[3]};
      float* out = to + col * to_stride + row;
      store(out, Vec4{ab0[0], ab0[1], cd0[0], cd0[1]});
      store(out + to_stride, Vec4{ab0[2], ab0[3], cd0[2], cd0[3]});
      store(out + 2 * to_stride, Vec4{ab1[0], ab1[1], cd1[0], cd1[1]});
      store(out + 3 * to_stride, Vec4{ab1[2], ab1[3], cd1[2], cd1[3]});
    }
  }
  for (Size row = 0; row < rows; ++row)
    for (Size col = row < whole_rows ? whole_cols : 0; col < cols; ++col)
      to[col * to_stride + row] = from[row * from_stride + col];
}

S2S_INLINE void clear(float* to, Size size) { __builtin_memset(to, 0, size * sizeof(float)); }

S2S_INLINE void copy(const float* from, float* to, Size size) {
  each_vector(size, [&](Size i, auto lanes) { lanes.store(to + i, lanes.load(from + i)); });
}

}  // namespace
}  // namespace s2s
