// The matrix product with 8-bit weights.
//
// x86 multiplies unsigned bytes by signed bytes and adds each two neighbours in 16 bits, where the sum can saturate.
// The left factor is therefore rounded to 7 bits, since 2 * 127 * 127 fits. All sets round in this way, even those with
// VNNI, which would not saturate.
#pragma once

#include "matmul.h"

namespace s2s {
namespace {

constexpr Size BYTE_ROWS = REGISTERS == 32 ? 6 : 4, BYTE_VECTORS = REGISTERS / 8, BYTE_PANEL = BYTE_VECTORS * LANES;
constexpr Size BYTE_BLOCK = 1 << 17;  // bytes of weights that stay in the second-level cache while rows pass by
constexpr Size QUANTIZED_ROWS = 240;  // rows that are quantised at a time, and stay in that cache too

// Returns, in each lane, the sum of the four products of that lane's bytes.
S2S_INLINE IntVec dot_bytes(IntVec unsigned_bytes, IntVec signed_bytes) {
#if defined(__AVX512BW__)
  return (IntVec)_mm512_madd_epi16(_mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes),
                                   _mm512_set1_epi16(1));
#elif defined(__AVX2__)
  return (IntVec)_mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes),
                                   _mm256_set1_epi16(1));
#else
  IntVec total{};
  for (int shift = 0; shift < 32; shift += 8)
    total += (unsigned_bytes >> shift & 255) * ((IntVec)((BitVec)signed_bytes << (24 - shift)) >> 24);
  return total;
#endif
}

template <bool VNNI>
S2S_INLINE IntVec add_dot_bytes(IntVec sum, IntVec unsigned_bytes, IntVec signed_bytes) {
#if defined(__AVX512BW__)
  if constexpr (VNNI) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sum;
  }
#endif
  return sum + dot_bytes(unsigned_bytes, signed_bytes);
}

// A panel holds each column's step size, then each column's sum, and then [depth / 4][column] groups of four bytes.
S2S_INLINE Size panel_floats(Size depth) { return (2 + (depth + 3) / 4) * BYTE_PANEL; }

Size quantized_size(Size rows, Size cols) { return round_up(cols, BYTE_PANEL) / BYTE_PANEL * panel_floats(rows); }

void quantize(Factor b, float* packed) {
  clear(packed, quantized_size(b.rows, b.cols));
  for (Size col = 0; col < b.cols; ++col) {
    float* const column = packed + col / BYTE_PANEL * panel_floats(b.rows) + col % BYTE_PANEL;
    float top = 0;
    for (Size k = 0; k < b.rows; ++k) top = max(top, __builtin_fabsf(*b.at(k, col)));
    const float inverse = top > 0 ? 127 / top : 0;
    int32_t total = 0;
    for (Size k = 0; k < b.rows; ++k) {
      const int32_t level = static_cast<int32_t>(*b.at(k, col) * inverse + 127.5f) - 127;
      reinterpret_cast<signed char*>(column + (2 + k / 4) * BYTE_PANEL)[k % 4] = static_cast<signed char>(level);
      total += level;
    }
    column[0] = top / 127, column[BYTE_PANEL] = total * column[0];
  }
}

// Quantises x into `row`, which gets the least value, the step size, and then one byte for each element.
S2S_INLINE void quantize_row(const float* x, Size size, float* row) {
  Vec low = splat(INF), high = splat(-INF), poison{};
  each_vector(size, [&](Size i, auto lanes) {
    const Vec v = lanes.load(x + i, x[0]);
    low = min(low, v), high = max(high, v), poison += v * 0.0f;  // `poison` carries a NaN on to the result
  });
  const float least = -largest(-low), range = largest(high) - least, inverse = range > 0 ? 127 / range : 0;
  row[0] = least + sum(poison), row[1] = range / 127;
  unsigned char* __restrict const levels = reinterpret_cast<unsigned char*>(row + 2);
  Size i = 0;
#if defined(__AVX512F__)
  for (; i + LANES <= size; i += LANES) {
    const IntVec rounded = convert<IntVec>((load(x + i) - least) * inverse + 0.5f);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(levels + i), _mm512_cvtepi32_epi8((__m512i)rounded));
  }
#endif
  for (; i < size; ++i) levels[i] = static_cast<int32_t>((x[i] - least) * inverse + 0.5f) & 127;
}

template <Size ROWS, bool VNNI>
S2S_INLINE void multiply_byte_tile(Matrix a, const float* panel, float* out, Size out_stride, Size width,
                                   Finish finish) {
  IntVec sums[ROWS][BYTE_VECTORS] = {};
  for (Size row = 0; row < ROWS; ++row)
    for (Size col = 0; col < BYTE_PANEL; col += 16) __builtin_prefetch(out + row * out_stride + col, 1);
  for (Size k = 2; k < a.cols; ++k) {
    IntVec b[BYTE_VECTORS];
#pragma GCC unroll 8
    for (Size v = 0; v < BYTE_VECTORS; ++v) b[v] = load<IntVec>(panel + k * BYTE_PANEL + v * LANES);
#pragma GCC unroll 8
    for (Size row = 0; row < ROWS; ++row) {
      const IntVec x = load<int32_t>(a[row] + k) - IntVec{};
#pragma GCC unroll 8
      for (Size v = 0; v < BYTE_VECTORS; ++v) sums[row][v] = add_dot_bytes<VNNI>(sums[row][v], x, b[v]);
    }
  }
  // Write the tile row by row, since all its results would not fit in the registers beside the sums.
#pragma GCC unroll 8
  for (Size row = 0; row < ROWS; ++row) {
    Vec results[1][BYTE_VECTORS];
#pragma GCC unroll 8
    for (Size v = 0; v < BYTE_VECTORS; ++v)
      results[0][v] = convert<Vec>(sums[row][v]) * a[row][1] * load(panel + v * LANES) +
                      a[row][0] * load(panel + BYTE_PANEL + v * LANES);
    write_tile(results, out + row * out_stride, out_stride, width, finish);
  }
}

template <Size ROWS, bool VNNI>
void multiply_byte_block(Matrix a, const float* block, Matrix out, Finish finish) {
  for (; a.rows >= ROWS; a.rows -= ROWS, a.data += ROWS * a.stride, out.data += ROWS * out.stride) {
    for (Size col = 0; col < out.cols; col += BYTE_PANEL) {
      const Finish here{finish.accumulate, finish.bias ? finish.bias + col : nullptr, finish.relu};
      const Size width = min(BYTE_PANEL, out.cols - col);
      multiply_byte_tile<ROWS, VNNI>(a, block + col * a.cols, out.data + col, out.stride, width, here);
    }
  }
  if constexpr (ROWS > 1)
    if (a.rows > 0) multiply_byte_block<ROWS - 1, VNNI>(a, block, out, finish);
}

template <bool VNNI>
void matmul_int8(const Product& p) {
  const Size floats = panel_floats(p.a.cols) / BYTE_PANEL;  // the size of a quantised row, and of a column
  const Size block_cols = round_up(BYTE_BLOCK / 4 / floats + 1, BYTE_PANEL);
  float* const space = scratch(min(QUANTIZED_ROWS, p.a.rows) * floats);
  for (Size top = 0; top < p.a.rows; top += QUANTIZED_ROWS) {
    const Matrix a{space, min(QUANTIZED_ROWS, p.a.rows - top), floats, floats};
    for (Size row = 0; row < a.rows; ++row) quantize_row(p.a.at(top + row, 0), p.a.cols, a[row]);
    for (Size left = 0; left < p.out.cols; left += block_cols)
      multiply_byte_block<BYTE_ROWS, VNNI>(
          a, p.packed_b + left * floats, {p.out[top] + left, a.rows, min(block_cols, p.out.cols - left), p.out.stride},
          {p.accumulate, p.bias ? p.bias + left : nullptr, p.relu});
  }
}

}  // namespace
}  // namespace s2s
