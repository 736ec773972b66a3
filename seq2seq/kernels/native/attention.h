// Attention over sentences of any length, without padding.
//
// Queries are taken LANES at a time, one to a lane, and scores are held as [key][lane]. The softmax then runs down
// whole vectors with no sum across lanes, which would dominate for sentences of a dozen tokens. The backward pass
// computes the weights again, so memory grows with the number of tokens and not with its square.
#pragma once

#include "softmax.h"

namespace s2s {
namespace {

// out[a.rows, cols] (+)= a @ b[a.cols, cols], for matrices too small to be worth packing.
template <bool ACCUMULATE, Size ROWS = 8>
S2S_INLINE void small_product(Factor a, const float* b, Size b_stride, Size cols, float* out, Size out_stride) {
  for (; a.rows >= ROWS; a.rows -= ROWS, a.data += ROWS * a.row_stride, out += ROWS * out_stride) {
    each_vector(cols, [&](Size col, auto lanes) {
      Vec sums[ROWS] = {};
      for (Size k = 0; k < a.cols; ++k) {
        const Vec v = lanes.load(b + k * b_stride + col);
#pragma GCC unroll 8
        for (Size row = 0; row < ROWS; ++row) sums[row] += *a.at(row, k) * v;
      }
#pragma GCC unroll 8
      for (Size row = 0; row < ROWS; ++row) {
        float* to = out + row * out_stride + col;
        lanes.store(to, ACCUMULATE ? lanes.load(to) + sums[row] : sums[row]);
      }
    });
  }
  if constexpr (ROWS > 1) small_product<ACCUMULATE, ROWS / 2>(a, b, b_stride, cols, out, out_stride);
}

// Up to LANES queries of one sentence and one head, and the keys that they can see.
struct Block {
  Size query, queries, key, keys;  // the first row, and how many
  Size position;                   // of the first query in its sentence
  Size col, width;                 // of the head
  float scale;

  S2S_INLINE float* at_queries(Matrix m) const { return m[query] + col; }
  S2S_INLINE float* at_keys(Matrix m) const { return m[key] + col; }

  // table[key][lane] = per_key[key] . per_query[lane]; `turned` is room for [width][LANES].
  void dot(Matrix per_key, Matrix per_query, float* turned, float* table) const {
    if (queries < LANES && (LANES < 16 || width % LANES)) clear(turned, width * LANES);
    transpose(at_queries(per_query), per_query.stride, queries, width, turned, LANES);
    small_product<false>({at_keys(per_key), keys, width, per_key.stride, 1}, turned, LANES, LANES, table, LANES);
  }

  // out[lane] = sum over keys of table[key][lane] * per_key[key]
  void mix_keys(const float* table, Matrix per_key, Matrix out) const {
    small_product<false>({table, queries, keys, 1, LANES}, at_keys(per_key), per_key.stride, width, at_queries(out),
                         out.stride);
  }

  // out[key] += sum over lanes of table[key][lane] * per_query[lane]
  void add_mixed_queries(const float* table, Matrix per_query, Matrix out) const {
    small_product<true>({table, keys, queries, LANES, 1}, at_queries(per_query), per_query.stride, width,
                        at_keys(out), out.stride);
  }
};

void softmax_over_keys(const Block& b, bool causal, float* table) {
  const IntVec positions = lane_numbers() + static_cast<int32_t>(b.position);
  Vec top = splat(-INF), total{};
  for (Size key = 0; key < b.keys; ++key) {
    Vec score = load(table + key * LANES) * b.scale;
    if (causal) score = positions >= static_cast<int32_t>(key) ? score : splat(-INF);
    store(table + key * LANES, score);
    top = max(top, score);
  }
  for (Size key = 0; key < b.keys; ++key) {
    const Vec e = exp(load(table + key * LANES) - top);
    store(table + key * LANES, e);
    total += e;
  }
  const Vec inverse = 1.0f / total;
  for (Size key = 0; key < b.keys; ++key) store(table + key * LANES, load(table + key * LANES) * inverse);
}

// Calls body(block, weights, turned, spare) for each block. `spare` is room for a second table like `weights`.
template <class Body>
void each_block(const Attention& a, Body body) {
  const Size width = a.query.cols / a.heads;
  const float scale = 1 / __builtin_sqrtf(static_cast<float>(width));
  for (Size s = 0; s < a.sentences; ++s) {
    const Size length = a.query_offsets[s + 1] - a.query_offsets[s], keys = a.key_offsets[s + 1] - a.key_offsets[s];
    float* const turned = scratch((width + 2 * keys) * LANES);
    float* const weights = turned + width * LANES;
    for (Size col = 0; col < a.query.cols; col += width) {
      for (Size position = 0; position < length; position += LANES) {
        const Size queries = min(LANES, length - position), seen = a.causal ? position + queries : keys;
        const Block b{a.query_offsets[s] + position, queries, a.key_offsets[s], seen, position, col, width, scale};
        b.dot(a.key, a.query, turned, weights);
        softmax_over_keys(b, a.causal, weights);
        body(b, weights, turned, weights + keys * LANES);
      }
    }
  }
}

// One query, with a key to a lane. A search has too few queries for each sentence to fill the lanes with them.
template <Size WIDTH, class Row>
S2S_INLINE void attend_heads(const float* query, Matrix key, Matrix value, Row row, Size keys, Size heads, bool cold,
                             float* out) {
  const Size width = WIDTH ? WIDTH : key.cols / heads, padded = round_up(keys, LANES);
  const float scale = 1 / __builtin_sqrtf(static_cast<float>(width));
  float* const table = scratch(heads * padded);  // [head][key]
  for (Size first = 0; first < keys; first += LANES) {
    const float* rows[LANES];
    for (Size lane = 0; lane < LANES; ++lane) rows[lane] = key[row(min(first + lane, keys - 1))];
    // They are seldom in a near cache, and are read in an order that the processor cannot foresee.
    for (Size i = first; cold && i < min(first + LANES, keys); ++i)
      for (Size col = 0; col < key.cols; col += 16) __builtin_prefetch(key[row(i)] + col, 0, 2);
    for (Size i = first; cold && i < min(first + LANES, keys); ++i)
      for (Size col = 0; col < key.cols; col += 16) __builtin_prefetch(value[row(i)] + col, 0, 2);
    const IntVec real = lane_numbers() < static_cast<int32_t>(keys - first);
    for (Size head = 0, col = 0; head < heads; ++head, col += width) {
      const Vec scores = lane_sums(0, [&](Size lane) __attribute__((always_inline)) {
        Vec products{};
        each_vector(width, [&](Size i, auto lanes) {
          products += lanes.load(query + col + i) * lanes.load(rows[lane] + col + i);
        });
        return products;
      });
      store(table + head * padded + first, real ? scores * scale : splat(-INF));
    }
  }
  for (float* weights = table; weights < table + heads * padded; weights += padded) {
    const float top = row_max(weights, padded);
    Vec total{};
    for (Size i = 0; i < padded; i += LANES) {
      const Vec e = exp(load(weights + i) - top);
      store(weights + i, e);
      total += e;
    }
    const float inverse = 1 / sum(total);
    for (Size i = 0; i < padded; i += LANES) store(weights + i, load(weights + i) * inverse);
  }
  // Several vectors at a time, so that each sum need not wait for its last term.
  constexpr Size TOGETHER = 8;
  Size col = 0;
  for (; WIDTH && col + TOGETHER * LANES <= key.cols; col += TOGETHER * LANES) {
    Vec mixed[TOGETHER] = {};
    for (Size i = 0; i < keys; ++i) {
#pragma GCC unroll 8
      for (Size v = 0; v < TOGETHER; ++v)
        mixed[v] += table[(col / width + v * LANES / width) * padded + i] * load(value[row(i)] + col + v * LANES);
    }
#pragma GCC unroll 8
    for (Size v = 0; v < TOGETHER; ++v) store(out + col + v * LANES, mixed[v]);
  }
  for (; col < key.cols; col += width) {
    const float* const weights = table + col / width * padded;
    each_vector(width, [&](Size part, auto lanes) {
      Vec mixed{};
      for (Size i = 0; i < keys; ++i) mixed += weights[i] * lanes.load(value[row(i)] + col + part);
      lanes.store(out + col + part, mixed);
    });
  }
}

// `row(i)` is the row of the ith key and value. The usual widths of a head get code of their own.
template <class Row>
void attend(const float* query, Matrix key, Matrix value, Row row, Size keys, Size heads, bool cold, float* out) {
  if (key.cols == 32 * heads) attend_heads<32>(query, key, value, row, keys, heads, cold, out);
  else if (key.cols == 64 * heads && LANES >= 8) attend_heads<64>(query, key, value, row, keys, heads, cold, out);
  else attend_heads<0>(query, key, value, row, keys, heads, cold, out);
}

void attention(const Attention& a, Matrix out) {
  for (Size s = 0; s < a.sentences; ++s) {
    const Size first = a.query_offsets[s], queries = a.query_offsets[s + 1] - first, key = a.key_offsets[s];
    if (!a.causal && queries <= LANES / 3 + 1) {
      const auto row = [=](Size i) { return key + i; };
      for (Size i = first; i < first + queries; ++i)
        attend(a.query[i], a.key, a.value, row, a.key_offsets[s + 1] - key, a.heads, i == first, out[i]);
    } else {
      const Attention one{a.query, a.key, a.value, a.query_offsets + s, a.key_offsets + s, 1, a.heads, a.causal};
      each_block(one, [&](const Block& b, const float* weights, float*, float*) { b.mix_keys(weights, a.value, out); });
    }
  }
}

void attention_backward(const Attention& a, Matrix grad, Matrix dquery, Matrix dkey, Matrix dvalue) {
  for (Size row = 0; row < dkey.rows; ++row) clear(dkey[row], dkey.cols), clear(dvalue[row], dvalue.cols);
  each_block(a, [&](const Block& b, const float* weights, float* turned, float* dscores) {
    b.dot(a.value, grad, turned, dscores);
    Vec expected{};
    for (Size i = 0; i < b.keys * LANES; i += LANES) expected += load(weights + i) * load(dscores + i);
    for (Size i = 0; i < b.keys * LANES; i += LANES)
      store(dscores + i, load(weights + i) * (load(dscores + i) - expected) * b.scale);
    b.mix_keys(dscores, a.key, dquery);
    b.add_mixed_queries(dscores, a.query, dkey);
    b.add_mixed_queries(weights, grad, dvalue);
  });
}

void cached_attention(Matrix query, Matrix key, Matrix value, const int32_t* history, Size steps, Size heads,
                      Matrix out) {
  for (Size row = 0; row < query.rows; ++row, history += steps)
    attend(query[row], key, value, [=](Size step) { return history[step]; }, steps, heads, false, out[row]);
}

}  // namespace
}  // namespace s2s
