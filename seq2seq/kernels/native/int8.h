// The matrix product with 8-bit weights.
//
// x86 multiplies unsigned bytes by signed bytes and adds each two neighbours in 16 bits. Widening those sums costs as
// much as the products, so four of them are first added in 16 bits. To keep that from overflowing, the left factor is
// rounded to 7 bits, and the eight weights that meet in one sum have at most 258 levels of each sign: 127 * 258 < 2^15.
// All sets round in this way, even those with an instruction for dot products of bytes, which would not overflow.
#pragma once

#include "matmul.h"

#if defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace s2s {
namespace {

constexpr Size BYTE_ROWS = REGISTERS == 32 ? 6 : 4, BYTE_VECTORS = REGISTERS / 8, BYTE_PANEL = BYTE_VECTORS * LANES;
constexpr Size BYTE_BLOCK = 1 << 17;  // bytes of weights that stay in the second-level cache while rows pass by
constexpr Size QUANTIZED_ROWS = 240;  // rows that are quantised at a time, and stay in that cache too
constexpr Size RUN = 4;               // groups of four bytes whose products are added in 16 bits
constexpr float RUN_LEVELS = 254;     // Rounding eight weights may add four levels to these.

#if defined(__AVX2__)
typedef uint16_t ShortVec __attribute__((vector_size(4 * LANES)));
#endif
// multiply_pairs adds the products of each two neighbouring bytes, and add_pairs adds each two neighbours of those.
#if defined(__AVX512BW__)
S2S_INLINE ShortVec multiply_pairs(IntVec a, IntVec b) { return (ShortVec)_mm512_maddubs_epi16((__m512i)a, (__m512i)b); }
S2S_INLINE IntVec add_pairs(ShortVec x) { return (IntVec)_mm512_madd_epi16((__m512i)x, _mm512_set1_epi16(1)); }
#elif defined(__AVX2__)
S2S_INLINE ShortVec multiply_pairs(IntVec a, IntVec b) { return (ShortVec)_mm256_maddubs_epi16((__m256i)a, (__m256i)b); }
S2S_INLINE IntVec add_pairs(ShortVec x) { return (IntVec)_mm256_madd_epi16((__m256i)x, _mm256_set1_epi16(1)); }
#endif

// Returns, in each lane, the sum of the four products of that lane's bytes.
S2S_INLINE IntVec dot_bytes(IntVec unsigned_bytes, IntVec signed_bytes) {
#if defined(__AVX2__)
  return add_pairs(multiply_pairs(unsigned_bytes, signed_bytes));
#elif defined(__aarch64__)
  const int8x16_t a = (int8x16_t)unsigned_bytes, b = (int8x16_t)signed_bytes;  // 7 bits read the same with a sign
  return (IntVec)vpaddlq_s16(vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
#else
  IntVec total{};
  for (int shift = 0; shift < 32; shift += 8)
    total += (unsigned_bytes >> shift & 255) * ((IntVec)((BitVec)signed_bytes << (24 - shift)) >> 24);
  return total;
#endif
}

// Some processors of a set do all that in one instruction: VNNI on x86, and SDOT on Arm. It is given as assembly, since
// with a flag that allows it, the compiler could use such instructions anywhere.
#if defined(__AVX512BW__)
#define S2S_DOT_PRODUCT(sum, a, b) __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#elif defined(S2S_AVX_VNNI)
#define S2S_DOT_PRODUCT(sum, a, b) __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#elif defined(__ARM_FEATURE_DOTPROD)  // The compiler's own target has it, as on a Mac.
#define S2S_DOT_PRODUCT(sum, a, b) sum = (IntVec)vdotq_s32((int32x4_t)sum, (int8x16_t)a, (int8x16_t)b)
#elif defined(S2S_SDOT)
#define S2S_DOT_PRODUCT(sum, a, b) \
  __asm__(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b))
#endif

#if defined(S2S_DOT_PRODUCT)
constexpr bool HAS_DOT_PRODUCT = true;
#else
constexpr bool HAS_DOT_PRODUCT = false;
#endif

template <bool DOT>
S2S_INLINE IntVec add_dot_bytes(IntVec sum, IntVec unsigned_bytes, IntVec signed_bytes) {
#if defined(S2S_DOT_PRODUCT)
  if constexpr (DOT) {
    S2S_DOT_PRODUCT(sum, unsigned_bytes, signed_bytes);
    return sum;
  }
#endif
  return sum + dot_bytes(unsigned_bytes, signed_bytes);
}

// A panel holds each column's step size, then each column's sum, and then [depth / 4][column] groups of four bytes.
// The depth is padded with zeros to whole runs.
S2S_INLINE Size panel_floats(Size depth) { return (2 + round_up(depth, 4 * RUN) / 4) * BYTE_PANEL; }

Size quantized_size(Size rows, Size cols) { return round_up(cols, BYTE_PANEL) / BYTE_PANEL * panel_floats(rows); }

// Returns for each of LANES columns the size that becomes level 127. They are given as [depth][LANES], in whole runs.
S2S_INLINE Vec top_sizes(const float* columns, Size depth) {
  Vec top{};
  for (Size start = 0; start < depth; start += 4 * RUN) {
    for (Size pair = start; pair < start + 4; pair += 2) {
      Vec positive{}, negative{};
      for (Size i = 0; i < 2 * RUN; ++i) {
        const Vec w = load(columns + (pair + i / 2 * 4 + i % 2) * LANES);
        positive += max(w, Vec{}), negative += max(-w, Vec{}), top = max(top, max(w, -w));
      }
      top = max(top, max(positive, negative) * (127 / RUN_LEVELS));
    }
  }
  return top;
}

void quantize(Factor b, float* packed) {
  const Size depth = round_up(b.rows, 4 * RUN);
  float* const columns = scratch(depth * LANES);
  for (Size left = 0; left < round_up(b.cols, BYTE_PANEL); left += LANES) {
    const Size width = left < b.cols ? min(LANES, b.cols - left) : 0;
    clear(columns, depth * LANES);
    if (width == LANES && b.row_stride == 1) {
      transpose(b.at(0, left), b.col_stride, LANES, b.rows, columns, LANES);
    } else {
      for (Size k = 0; k < b.rows; ++k)
        for (Size col = 0; col < width; ++col) columns[k * LANES + col] = *b.at(k, left + col);
    }
    float* const panel = packed + left / BYTE_PANEL * panel_floats(b.rows) + left % BYTE_PANEL;
    const Vec top = top_sizes(columns, depth), inverse = top > 0.0f ? 127.0f / top : Vec{};
    IntVec total{};
    for (Size k = 0; k < depth; k += 4) {
      BitVec bytes{};
      for (int i = 0; i < 4; ++i) {
        const IntVec level = convert<IntVec>(load(columns + (k + i) * LANES) * inverse + 127.5f) - 127;
        bytes |= ((BitVec)level & 255) << 8 * i, total += level;
      }
      store(panel + (2 + k / 4) * BYTE_PANEL, bytes);
    }
    store(panel, top / 127.0f), store(panel + BYTE_PANEL, convert<Vec>(total) * (top / 127.0f));
  }
}

// Writes the least value of x and its step size into the first two floats of `row`. A NaN in x makes the former NaN.
S2S_INLINE void measure_row(const float* x, Size size, float* row) {
  Vec low = splat(INF), high = splat(-INF);
  IntVec nans{};
  each_vector(size, [&](Size i, auto lanes) {
    const Vec v = lanes.load(x + i, x[0]);
    low = min(low, v), high = max(high, v), nans |= v != v;
  });
  const float least = -largest(-low);
  row[0] = lanes_at_least((Vec)nans, 0) == (1u << LANES) - 1 ? least : __builtin_nanf("");
  row[1] = (largest(high) - least) / 127;
}

// Writes one byte for each element of x after those two floats.
S2S_INLINE void quantize_row(const float* x, Size size, float* row) {
  const float least = row[0], inverse = row[1] > 0 ? 1 / row[1] : 0;
  unsigned char* __restrict const levels = reinterpret_cast<unsigned char*>(row + 2);
  const auto rounded = [&](Vec v) { return convert<IntVec>((v - least) * inverse + 0.5f); };
  Size i = 0;
#if defined(__AVX512F__)
  for (; i + LANES <= size; i += LANES)
    _mm_storeu_si128(reinterpret_cast<__m128i*>(levels + i), _mm512_cvtepi32_epi8((__m512i)rounded(load(x + i))));
#elif defined(__AVX2__)
  for (; i + 4 * LANES <= size; i += 4 * LANES) {
    const auto shorts = [&](Size j) {
      return _mm256_packs_epi32((__m256i)rounded(load(x + j)), (__m256i)rounded(load(x + j + LANES)));
    };
    // These instructions work within each half of a vector, so the groups of four bytes have to be put in order.
    const __m256i bytes = _mm256_packs_epi16(shorts(i), shorts(i + 2 * LANES));
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(levels + i), _mm256_permutevar8x32_epi32(bytes, order));
  }
#endif
  each_vector(size - i, [&](Size j, auto lanes) {
    const IntVec some = rounded(lanes.load(x + i + j));
    for (Size lane = 0; lane < min(LANES, size - i - j); ++lane) levels[i + j + lane] = some[lane] & 127;
  });
}

// Adds the products of one run to a tile's sums, which the FIRST run sets instead.
template <bool DOT, bool FIRST, Size ROWS>
S2S_INLINE void add_run(Matrix a, const float* panel, Size first, IntVec (&sums)[ROWS][BYTE_VECTORS]) {
#if defined(__AVX2__)
  ShortVec short_sums[ROWS][BYTE_VECTORS];  // These take up the registers, so the long sums wait in memory.
#endif
#pragma GCC unroll 4
  for (Size i = 0; i < RUN; ++i) {
    IntVec b[BYTE_VECTORS];
#pragma GCC unroll 8
    for (Size v = 0; v < BYTE_VECTORS; ++v) b[v] = load<IntVec>(panel + (first + i) * BYTE_PANEL + v * LANES);
#pragma GCC unroll 8
    for (Size row = 0; row < ROWS; ++row) {
#if defined(__AVX2__)
      IntVec x;  // On AMD's processors this instruction takes no arithmetic unit, unlike the one for integers.
      __asm__("vbroadcastss %1, %0" : "=v"(x) : "m"(a[row][first + i]));
#else
      const IntVec x = load<int32_t>(a[row] + first + i) - IntVec{};
#endif
#pragma GCC unroll 8
      for (Size v = 0; v < BYTE_VECTORS; ++v) {
#if defined(__AVX2__)
        if constexpr (!DOT) {
          ShortVec sum = multiply_pairs(x, b[v]);
          if (i > 0) sum += short_sums[row][v];
          __asm__ volatile("" : "+v"(sum));  // The compiler would regroup the sums, and run out of registers.
          short_sums[row][v] = sum;
          if (i == RUN - 1) {
            sums[row][v] = FIRST ? add_pairs(sum) : sums[row][v] + add_pairs(sum);
            __asm__ volatile("" : "+m"(sums[row][v]));
          }
          continue;
        }
#endif
        sums[row][v] = add_dot_bytes<DOT>(FIRST && i == 0 ? IntVec{} : sums[row][v], x, b[v]);
      }
    }
  }
}

// Computes a tile that is as wide as its panel.
template <Size ROWS, bool DOT>
S2S_INLINE void multiply_byte_tile(Matrix a, const float* panel, float* out, Size out_stride, Finish finish) {
  IntVec sums[ROWS][BYTE_VECTORS];
  add_run<DOT, true>(a, panel, 2, sums);
  for (Size k = 2 + RUN; k < a.cols; k += RUN) add_run<DOT, false>(a, panel, k, sums);
  const Vec floor = splat(finish.relu ? 0 : -INF);
#pragma GCC unroll 8
  for (Size v = 0; v < BYTE_VECTORS; ++v) {
    const Vec steps = load(panel + v * LANES), totals = load(panel + BYTE_PANEL + v * LANES);
    const Vec bias = finish.bias ? load(finish.bias + v * LANES) : Vec{};
#pragma GCC unroll 8
    for (Size row = 0; row < ROWS; ++row) {
      float* const to = out + row * out_stride + v * LANES;
      Vec y = convert<Vec>(sums[row][v]) * a[row][1] * steps + (a[row][0] * totals + bias);
      if (__builtin_expect(finish.accumulate, false)) y += load(to);
      store(to, max(y, floor));
    }
  }
}

// Computes out = a @ block, for whole panels, in tiles of ROWS rows. The rows that are left over get a lower tile.
template <Size ROWS, bool DOT>
__attribute__((noinline)) void multiply_byte_block(Matrix a, const float* block, Matrix out, Finish finish) {
  for (; a.rows >= ROWS; a.rows -= ROWS, a.data += ROWS * a.stride, out.data += ROWS * out.stride) {
    for (Size col = 0; col < out.cols; col += BYTE_PANEL) {
      const Finish here{finish.accumulate, finish.bias ? finish.bias + col : nullptr, finish.relu};
      multiply_byte_tile<ROWS, DOT>(a, block + col * a.cols, out.data + col, out.stride, here);
    }
  }
  if constexpr (ROWS > 1)
    if (a.rows > 0) multiply_byte_block<ROWS - 1, DOT>(a, block, out, finish);
}

// Does the same for a last panel that is wider than `out`, by way of a copy.
template <bool DOT>
void multiply_narrow_panel(Matrix a, const float* panel, Matrix out, Finish finish) {
  float bias[BYTE_PANEL] = {}, wide[BYTE_ROWS][BYTE_PANEL] = {};
  if (finish.bias) copy(finish.bias, bias, out.cols);
  for (Size top = 0; top < a.rows; top += BYTE_ROWS) {
    const Size rows = min(BYTE_ROWS, a.rows - top);
    for (Size row = 0; finish.accumulate && row < rows; ++row) copy(out[top + row], wide[row], out.cols);
    multiply_byte_block<BYTE_ROWS, DOT>({a[top], rows, a.cols, a.stride}, panel,
                                        {wide[0], rows, BYTE_PANEL, BYTE_PANEL}, {finish.accumulate, bias, finish.relu});
    for (Size row = 0; row < rows; ++row) copy(wide[row], out[top + row], out.cols);
  }
}

template <bool DOT>
void matmul_int8(const Product& p) {
  const Size floats = panel_floats(p.a.cols) / BYTE_PANEL;  // the size of a quantised row, and of a column
  const Size block_cols = round_up(BYTE_BLOCK / 4 / floats + 1, BYTE_PANEL);
  const Size whole_cols = p.out.cols / BYTE_PANEL * BYTE_PANEL;
  float* const space = scratch(min(QUANTIZED_ROWS, p.a.rows) * floats);
  for (Size top = 0; top < p.a.rows; top += QUANTIZED_ROWS) {
    const Matrix a{space, min(QUANTIZED_ROWS, p.a.rows - top), floats, floats};
    // With a loop for each, the processor can work on one row while it waits for another's sums and divisions.
    for (Size row = 0; row < a.rows; ++row) measure_row(p.a.at(top + row, 0), p.a.cols, a[row]);
    for (Size row = 0; row < a.rows; ++row) quantize_row(p.a.at(top + row, 0), p.a.cols, a[row]);
    for (Size left = 0, cols; left < p.out.cols; left += cols) {
      cols = left < whole_cols ? min(block_cols, whole_cols - left) : p.out.cols - left;
      const float* const block = p.packed_b + (p.first_col + left) * floats;
      const Matrix out{p.out[top] + left, a.rows, cols, p.out.stride};
      const Finish finish{p.accumulate, p.bias ? p.bias + left : nullptr, p.relu};
      if (left < whole_cols) multiply_byte_block<BYTE_ROWS, DOT>(a, block, out, finish);
      else multiply_narrow_panel<DOT>(a, block, out, finish);
    }
  }
}

}  // namespace
}  // namespace s2s
