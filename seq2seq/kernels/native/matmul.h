// The matrix product a @ b.
//
// b is copied into panels, which are then read from front to back. a is read in place, one float at a time. Each tile
// of the result stays in registers until it has received its bias, its old value and the ReLU.
#pragma once

#include "vec.h"

namespace s2s {
namespace {

// A tile, a row of b and a float of a together use nearly all the registers.
constexpr Size TILE_ROWS = 6, TILE_VECTORS = REGISTERS / 8;
constexpr Size PANEL = TILE_VECTORS * LANES;
constexpr Size BLOCK_DEPTH = 256, BLOCK_COLS = 16 * REGISTERS / 2;  // a block of b stays in the second-level cache
// So many rows of a transposed a are copied together. They make up whole tiles and whole cache lines.
constexpr Size STRIP_ROWS = 48;
constexpr Size TILE_FLOATS = 8 * BLOCK_DEPTH + 16;  // of a tile there; a spare line spreads tiles over the cache

// Copies b[top : top + depth, left : left + cols] to [panel][depth][PANEL], filling the last panel with zeros.
void pack_block(Factor b, Size top, Size depth, Size left, Size cols, float* packed) {
  // Rows are read from front to back, four at a time, since those of one panel lie far apart.
  const Size quick_cols = b.col_stride == 1 ? cols / PANEL * PANEL : 0;
  for (Size first = 0; first < depth; first += 4)
    for (Size col = 0; col < quick_cols; col += PANEL)
      for (Size k = first; k < min(first + 4, depth); ++k)
        copy(b.at(top + k, left + col), packed + col * depth + k * PANEL, PANEL);
  packed += quick_cols * depth;
  for (Size col = quick_cols; col < cols; col += PANEL, packed += depth * PANEL) {
    const Size width = min(PANEL, cols - col);
    if (width < PANEL) clear(packed, depth * PANEL);
    if (b.col_stride == 1)
      for (Size k = 0; k < depth; ++k) copy(b.at(top + k, left + col), packed + k * PANEL, width);
    else
      transpose(b.at(top, left + col), b.col_stride, width, depth, packed, PANEL);
  }
}

Size packed_size(Size rows, Size cols) { return rows * round_up(cols, PANEL); }

void pack(Factor b, float* packed) {
  for (Size top = 0; top < b.rows; top += BLOCK_DEPTH)
    pack_block(b, top, min(BLOCK_DEPTH, b.rows - top), 0, b.cols, packed + packed_size(top, b.cols));
}

// What is done to a tile as it is written.
struct Finish {
  bool accumulate;
  const float* bias;
  bool relu;
};

template <Size ROWS, Size VECTORS>
S2S_INLINE void write_tile(const Vec (&sums)[ROWS][VECTORS], float* out, Size out_stride, Size width, Finish finish) {
  if (width == VECTORS * LANES && finish.accumulate && !finish.bias && !finish.relu) {  // as for a weight's gradient
#pragma GCC unroll 8
    for (Size row = 0; row < ROWS; ++row) {
      float* const to = out + row * out_stride;
#pragma GCC unroll 8
      for (Size v = 0; v < VECTORS; ++v) store(to + v * LANES, sums[row][v] + load(to + v * LANES));
    }
    return;
  }
  if (width == VECTORS * LANES && !finish.accumulate && !finish.bias) {  // the usual case, with no test inside
    const Vec floor = splat(finish.relu ? 0 : -INF);
#pragma GCC unroll 8
    for (Size row = 0; row < ROWS; ++row) {
#pragma GCC unroll 8
      for (Size v = 0; v < VECTORS; ++v) store(out + row * out_stride + v * LANES, max(sums[row][v], floor));
    }
    return;
  }
  const auto write = [&](Vec y, Size row, Size col, auto lanes) {
    float* to = out + row * out_stride + col;
    if (finish.accumulate) y += lanes.load(to);
    if (finish.bias) y += lanes.load(finish.bias + col);
    lanes.store(to, finish.relu ? max(y, Vec{}) : y);
  };
  // Indexing `sums` by a variable would move it from registers to memory. So the loops are unrolled, and a tile that is
  // narrower than the panel goes through a copy.
  float ragged[ROWS][VECTORS * LANES];
#pragma GCC unroll 8
  for (Size row = 0; row < ROWS; ++row) {
#pragma GCC unroll 8
    for (Size v = 0; v < VECTORS; ++v) {
      if (width == VECTORS * LANES) write(sums[row][v], row, v * LANES, Whole{});
      else store(ragged[row] + v * LANES, sums[row][v]);
    }
  }
  if (width < VECTORS * LANES)
    for (Size row = 0; row < ROWS; ++row)
      each_vector(width, [&](Size col, auto lanes) { write(load(ragged[row] + col), row, col, lanes); });
}

struct FloatProduct {
  static S2S_INLINE Vec add(Vec sum, Vec a, Vec b) { return sum + a * b; }
};

// out[ROWS, width] = a[ROWS, depth] @ panel[depth, PANEL]
template <Size ROWS, class Kind>
S2S_INLINE void multiply_tile(Factor a, const float* panel, float* out, Size out_stride, Size width, Finish finish) {
  Vec sums[ROWS][TILE_VECTORS] = {};
  for (Size row = 0; row < ROWS; ++row)
    for (Size col = 0; col < PANEL; col += 16) __builtin_prefetch(out + row * out_stride + col, 1);
#pragma GCC unroll 2
  for (Size k = 0; k < a.cols; ++k) {
    Vec b[TILE_VECTORS];
#pragma GCC unroll 8
    for (Size v = 0; v < TILE_VECTORS; ++v) b[v] = load(panel + k * PANEL + v * LANES);
#pragma GCC unroll 8
    for (Size row = 0; row < ROWS; ++row) {
      const Vec x = (Vec)(load<int32_t>(a.at(row, k)) - IntVec{});  // copied as bits: it may be two bfloat16
#pragma GCC unroll 8
      for (Size v = 0; v < TILE_VECTORS; ++v) sums[row][v] = Kind::add(sums[row][v], x, b[v]);
    }
  }
  write_tile(sums, out, out_stride, width, finish);
}

// Computes out = a @ block in tiles of ROWS rows. The rows that are left over get one tile with fewer rows.
template <Size ROWS, class Kind = FloatProduct>
void multiply_block(Factor a, const float* block, Matrix out, Finish finish) {
  for (; a.rows >= ROWS; a.rows -= ROWS, a.data += ROWS * a.row_stride, out.data += ROWS * out.stride) {
    for (Size col = 0; col < out.cols; col += PANEL) {
      const Finish here{finish.accumulate, finish.bias ? finish.bias + col : nullptr, finish.relu};
      multiply_tile<ROWS, Kind>(a, block + col * a.cols, out.data + col, out.stride, min(PANEL, out.cols - col), here);
    }
  }
  if constexpr (ROWS > 1)
    if (a.rows > 0) multiply_block<ROWS - 1, Kind>(a, block, out, finish);
}

S2S_INLINE void copy_eight(const float* from, float* to) {
  typedef float Part __attribute__((vector_size(LANES < 8 ? 16 : 32)));
  for (Size i = 0; i < 8; i += sizeof(Part) / 4) store(to + i, load<Part>(from + i));
}

// Does the same for a transposed a, which it copies strip by strip. Its columns are far apart, often by a power of two,
// so they would evict each other from the cache if they were read in place. The copy is [tile][depth][8].
void multiply_block_by_strips(Factor a, const float* block, Matrix out, Finish finish, float* strip) {
  constexpr Size TILES = STRIP_ROWS / TILE_ROWS;
  const Size depth = a.cols, panels = (out.cols + PANEL - 1) / PANEL, fetched = depth / (TILES * panels) + 1;
  for (Size top = 0; top < a.rows; top += STRIP_ROWS) {
    const Size rows = min(STRIP_ROWS, a.rows - top);
    for (Size k = 0; k < depth; ++k) {
      if (top + STRIP_ROWS + 8 - TILE_ROWS <= a.rows) {
#pragma GCC unroll 8
        for (Size tile = 0; tile < TILES; ++tile)
          copy_eight(a.at(top + tile * TILE_ROWS, k), strip + tile * TILE_FLOATS + k * 8);
      } else {
        for (Size row = 0; row < rows; row += TILE_ROWS) {
          float* const to = strip + row / TILE_ROWS * TILE_FLOATS + k * 8;
          if (top + row + 8 <= a.rows) copy_eight(a.at(top + row, k), to);
          else for (Size i = 0; i < min(TILE_ROWS, rows - row); ++i) to[i] = *a.at(top + row + i, k);
        }
      }
    }
    // A few columns of the next strip are prefetched before each tile, so that their wait hides behind its work.
    Size next = top + STRIP_ROWS < a.rows ? 0 : depth;
    for (Size row = 0; row < rows; row += TILE_ROWS) {
      const Factor tile{strip + row / TILE_ROWS * TILE_FLOATS, min(TILE_ROWS, rows - row), depth, 1, 8};
      for (Size col = 0; col < out.cols; col += PANEL) {
        for (const Size stop = min(depth, next + fetched); next < stop; ++next)
          for (Size i = 0; i <= STRIP_ROWS; i += 16) __builtin_prefetch(a.at(top + STRIP_ROWS + i, next), 0, 2);
        const Finish here{finish.accumulate, finish.bias ? finish.bias + col : nullptr, finish.relu};
        const Matrix part{out[top + row] + col, tile.rows, min(PANEL, out.cols - col), out.stride};
        if (tile.rows < TILE_ROWS) multiply_block<TILE_ROWS - 1>(tile, block + col * depth, part, here);
        else multiply_tile<TILE_ROWS, FloatProduct>(tile, block + col * depth, part.data, out.stride, part.cols, here);
      }
    }
  }
}

void matmul(const Product& p) {
  float* const own_block = scratch(BLOCK_DEPTH * BLOCK_COLS + STRIP_ROWS / TILE_ROWS * TILE_FLOATS);
  float* const strip = own_block + BLOCK_DEPTH * BLOCK_COLS;
  // Make one pass even if the depth is zero, since the result still has to be written.
  for (Size top = 0; top == 0 || top < p.a.cols; top += BLOCK_DEPTH) {
    const Size depth = min(BLOCK_DEPTH, p.a.cols - top);
    const bool last = top + depth == p.a.cols;
    const Factor a{p.a.at(0, top), p.a.rows, depth, p.a.row_stride, p.a.col_stride};
    for (Size left = 0; left < p.out.cols; left += BLOCK_COLS) {
      const Matrix out{p.out.data + left, p.out.rows, min(BLOCK_COLS, p.out.cols - left), p.out.stride};
      const float* block = own_block;
      if (p.packed_b) block = p.packed_b + packed_size(top, p.b.cols) + (p.first_col + left) * depth;
      else pack_block(p.b, top, depth, left, out.cols, own_block);
      const Finish finish{p.accumulate || top > 0, last && p.bias ? p.bias + left : nullptr, last && p.relu};
      if (a.col_stride == 1) multiply_block<TILE_ROWS>(a, block, out, finish);
      else multiply_block_by_strips(a, block, out, finish, strip);
    }
  }
}

// Each sentence has few rows, so nothing is packed. Each lane of a result takes one row of the table.
void matmul_listed(Matrix a, const int32_t* offsets, Size sentences, Matrix table, const float* bias,
                   const int32_t* lists, Matrix out) {
  for (Size s = 0; s < sentences; ++s, lists += out.cols) {
    if (offsets[s] == offsets[s + 1]) continue;
    Size next = s + 1;  // the next sentence that has rows
    while (next < sentences && offsets[next] == offsets[next + 1]) ++next;
    each_vector(out.cols, [&](Size col, auto lanes) {
      const float* listed[LANES];
      Vec start = splat(-INF);
      bool any = false;
      for (Size lane = 0; lane < LANES; ++lane) {
        const int32_t id = col + lane < out.cols ? lists[col + lane] : -1;
        listed[lane] = table[max(id, 0)];
        if (id >= 0) start[lane] = bias ? bias[id] : 0, any = true;
      }
      // The listed rows lie anywhere in the table, so the processor cannot foresee those of the next sentence.
      for (Size i = col; next < sentences && i < min(col + LANES, out.cols); ++i) {
        const int32_t id = lists[(next - s) * out.cols + i];
        for (Size j = 0; id >= 0 && j < a.cols; j += 16) __builtin_prefetch(table[id] + j, 0, 2);
      }
      for (Size row = offsets[s]; row < offsets[s + 1]; ++row) {
        Vec sums[LANES] = {};
        each_vector(any ? a.cols : 0, [&](Size i, auto part) {
          const Vec x = part.load(a[row] + i);
#pragma GCC unroll 16
          for (Size lane = 0; lane < LANES; ++lane) sums[lane] += x * part.load(listed[lane] + i);
        });
        lanes.store(out[row] + col, start + lane_sums(0, [&](Size lane) { return sums[lane]; }));
      }
    });
  }
}

}  // namespace
}  // namespace s2s
