// The matrix product with factors that are rounded to bfloat16, and sums in float32.
//
// Two neighbours along the depth are packed into the space of one float. That makes this the product of matmul.h at
// half the depth, with another instruction in the tile.
#pragma once

#include "matmul.h"

namespace s2s {
namespace {

#if defined(S2S_BFLOAT16)  // CMakeLists.txt defines it for AVX-512, if the assembler knows the instructions

// The instructions are written in assembly, so that they need no build of their own. dispatch.cpp finds out whether the
// processor has them.
struct PairProduct {
  static S2S_INLINE Vec add(Vec sum, Vec a, Vec b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};

S2S_INLINE Vec pair_along(Vec first, Vec second) {
  Vec pairs;
  __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(first), "v"(second));
  return pairs;
}

S2S_INLINE Vec pair_across(Vec even, Vec odd) {
  const auto rounded = [](BitVec bits) { return bits + 0x7FFF + (bits >> 16 & 1); };
  return (Vec)(rounded((BitVec)even) >> 16 | (rounded((BitVec)odd) & 0xFFFF0000));
}

// Sets to[i] = (x[2 i], x[2 i + 1]), and fills the last vector up with zeros.
S2S_INLINE void pair_row(const float* x, Size size, float* to) {
  Size i = 0;
  for (; i + 2 * LANES <= size; i += 2 * LANES) store(to + i / 2, pair_along(load(x + i), load(x + i + LANES)));
  if (i < size) {
    const Size rest = size - i;
    const Vec first = rest >= LANES ? load(x + i) : Tail{rest}.load(x + i);
    store(to + i / 2, pair_along(first, rest > LANES ? Tail{rest - LANES}.load(x + i + LANES) : Vec{}));
  }
}

// Sets to[k][col] = (x[2 k][col], x[2 k + 1][col]), and fills each row's last vector up with zeros.
S2S_INLINE void pair_rows(const float* x, Size stride, Size rows, Size cols, float* to, Size to_stride) {
  for (Size k = 0; k < rows; k += 2, x += 2 * stride, to += to_stride)
    each_vector(cols, [&](Size i, auto lanes) {
      store(to + i, pair_across(lanes.load(x + i), k + 1 < rows ? lanes.load(x + stride + i) : Vec{}));
    });
}

constexpr Size PAIRED_DEPTH = 2 * BLOCK_DEPTH, SPARE_STRIDE = BLOCK_DEPTH + LANES;

// Does what pack_block does, in pairs of bfloat16. `spare` is working space of [PANEL][SPARE_STRIDE].
void pack_paired_block(Factor b, Size top, Size depth, Size left, Size cols, float* packed, float* spare) {
  const Size pairs = (depth + 1) / 2;
  for (Size col = 0; col < cols; col += PANEL, packed += pairs * PANEL) {
    const Size width = min(PANEL, cols - col);
    if (width < PANEL) clear(packed, pairs * PANEL);
    if (b.col_stride == 1) {
      pair_rows(b.at(top, left + col), b.row_stride, depth, width, packed, PANEL);
    } else {
      for (Size i = 0; i < width; ++i) pair_row(b.at(top, left + col + i), depth, spare + i * SPARE_STRIDE);
      transpose(spare, SPARE_STRIDE, width, pairs, packed, PANEL);
    }
  }
}

void pack_bfloat16(Factor b, float* packed) {
  float* const spare = scratch(PANEL * SPARE_STRIDE);
  for (Size top = 0; top < b.rows; top += PAIRED_DEPTH)
    pack_paired_block(b, top, min(PAIRED_DEPTH, b.rows - top), 0, b.cols, packed + packed_size(top / 2, b.cols), spare);
}

void matmul_bfloat16(const Product& p) {
  float* const own_block = scratch(BLOCK_DEPTH * BLOCK_COLS + PANEL * SPARE_STRIDE);
  float* const strip = own_block + BLOCK_DEPTH * BLOCK_COLS;
  static_assert(STRIP_ROWS <= PANEL && STRIP_ROWS % LANES == 0);
  for (Size top = 0; top == 0 || top < p.a.cols; top += PAIRED_DEPTH) {
    const Size depth = min(PAIRED_DEPTH, p.a.cols - top), pairs = (depth + 1) / 2;
    const bool last = top + depth == p.a.cols;
    for (Size left = 0; left < p.out.cols; left += BLOCK_COLS) {
      const Size cols = min(BLOCK_COLS, p.out.cols - left);
      const float* block = own_block;
      if (p.packed_b) block = p.packed_b + packed_size(top / 2, p.out.cols) + left * pairs;
      else pack_paired_block(p.b, top, depth, left, cols, own_block, strip);
      const Finish finish{p.accumulate || top > 0, last && p.bias ? p.bias + left : nullptr, last && p.relu};
      for (Size row = 0; row < p.a.rows; row += STRIP_ROWS) {
        Factor a{strip, min(STRIP_ROWS, p.a.rows - row), pairs, SPARE_STRIDE, 1};
        if (p.a.col_stride == 1) {
          for (Size i = 0; i < a.rows; ++i) pair_row(p.a.at(row + i, top), depth, strip + i * SPARE_STRIDE);
        } else {
          pair_rows(p.a.at(row, top), p.a.col_stride, depth, a.rows, strip, STRIP_ROWS);
          a.row_stride = 1, a.col_stride = STRIP_ROWS;
        }
        multiply_block<TILE_ROWS, PairProduct>(a, block, {p.out[row] + left, a.rows, cols, p.out.stride}, finish);
      }
    }
  }
}

#else

constexpr void (*pack_bfloat16)(Factor, float*) = nullptr;
constexpr void (*matmul_bfloat16)(const Product&) = nullptr;

#endif

}  // namespace
}  // namespace s2s
