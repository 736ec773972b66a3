// Attention over sentences of any length, without padding.
//
// Queries are taken LANES at a time, one in each lane, and scores are stored as [key][lane]. The softmax then works on
// whole vectors and needs no sum across lanes, which would take most of the time for sentences of a dozen tokens. The
// backward pass computes the weights again, so memory grows with the number of tokens and not with its square.
#pragma once

#include "softmax.h"

namespace s2s {
namespace {

// Computes out = a @ b, or adds it to `out`, for matrices that are too small to be worth packing.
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
  // The rows that are left over go in one pass, since a pass over a few rows takes as long as one over eight.
  if constexpr (ROWS > 1)
    if (a.rows > 0) small_product<ACCUMULATE, ROWS - 1>(a, b, b_stride, cols, out, out_stride);
}

// Returns the entry of a position bias for a key that stands `distance` tokens after its query.
S2S_INLINE float& at_distance(Matrix position_bias, Size distance, Size head) {
  const Size reach = position_bias.rows / 2;
  return position_bias[reach + min(max(distance, -reach), reach)][head];
}

// A block is up to LANES queries of one sentence and one head, with the keys that they can see.
struct Block {
  Size query, queries, key, keys;  // the first row and the number of rows, of the queries and of the keys
  Size position;                   // the first query's position in its sentence
  Size head, col, width;           // the head's number, first column and width
  float scale;

  // The distance from query to key is constant along each diagonal of a table [key][lane]. The diagonals are numbered
  // so that one key's lanes lie on consecutive diagonals, which makes its biases a single vector load.
  S2S_INLINE Size diagonals() const { return keys + LANES - 1; }
  S2S_INLINE Size first_diagonal(Size key_index) const { return keys - 1 - key_index; }
  S2S_INLINE Size distance(Size diagonal) const { return keys - 1 - position - diagonal; }

  S2S_INLINE float* at_queries(Matrix m) const { return m[query] + col; }
  S2S_INLINE float* at_keys(Matrix m) const { return m[key] + col; }

  // table[key][lane] = per_key[key] . per_query[lane]; `transposed` is room for [width][LANES].
  void dot(Matrix per_key, Matrix per_query, float* transposed, float* table) const {
    if (queries < LANES && (LANES < 8 || width % LANES)) clear(transposed, width * LANES);
    transpose(at_queries(per_query), per_query.stride, queries, width, transposed, LANES);
    small_product<false>({at_keys(per_key), keys, width, per_key.stride, 1}, transposed, LANES, LANES, table, LANES);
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

// Turns a table of dot products into attention weights. `biases` is optional, and has an entry for each diagonal.
void softmax_over_keys(const Block& b, bool causal, const float* biases, float* table) {
  const IntVec positions = lane_numbers() + static_cast<int32_t>(b.position);
  Vec top = splat(-INF), total{};
  for (Size key = 0; key < b.keys; ++key) {
    Vec score = load(table + key * LANES) * b.scale;
    if (biases) score += load(biases + b.first_diagonal(key));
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

// The working space of one block.
struct BlockSpace {
  float* transposed;  // [width][lane]
  float* weights;     // [key][lane]
  float* dscores;     // [key][lane], for the backward pass
  float* diagonals;   // [diagonal], for the position bias or its gradient
};

// Prefetches some columns of the first rows of a sentence.
S2S_INLINE void prefetch(Matrix m, const int32_t* bounds, Size col, Size width) {
  for (Size row = bounds[0]; row < min<Size>(bounds[1], bounds[0] + 64); ++row)
    for (Size i = 0; i < width; i += 16) __builtin_prefetch(m[row] + col + i, 0, 2);
}

// Computes the attention weights of each block, and then calls body(block, space).
template <class Body>
void each_block(const Attention& a, Body body) {
  const Size width = a.query.cols / a.scoring.heads;
  const Matrix bias = a.scoring.position_bias;
  for (Size s = 0; s < a.sentences; ++s) {
    const Size length = a.query_offsets[s + 1] - a.query_offsets[s], keys = a.key_offsets[s + 1] - a.key_offsets[s];
    BlockSpace space;
    space.transposed = scratch((width + 2 * keys) * LANES + keys + LANES - 1);
    space.weights = space.transposed + width * LANES;
    space.dscores = space.weights + keys * LANES;
    space.diagonals = space.dscores + keys * LANES;
    for (Size head = 0; head < a.scoring.heads; ++head) {
      if (s + 1 < a.sentences) {  // In the backward pass, these have long left the cache.
        prefetch(a.query, a.query_offsets + s + 1, head * width, width);
        prefetch(a.key, a.key_offsets + s + 1, head * width, width);
        prefetch(a.value, a.key_offsets + s + 1, head * width, width);
      }
      for (Size position = 0; position < length; position += LANES) {
        const Size queries = min(LANES, length - position), seen = a.causal ? position + queries : keys;
        const Block b{a.query_offsets[s] + position, queries, a.key_offsets[s], seen, position,
                      head, head * width, width, a.scoring.scale};
        b.dot(a.key, a.query, space.transposed, space.weights);
        if (bias.data)
          for (Size i = 0; i < b.diagonals(); ++i) space.diagonals[i] = at_distance(bias, b.distance(i), head);
        softmax_over_keys(b, a.causal, bias.data ? space.diagonals : nullptr, space.weights);
        body(b, space);
      }
    }
  }
}

// Adds the position bias of the query at `position` to its scores, which are [head][key] with rows `stride` apart.
void add_position_bias(Matrix bias, Size position, Size keys, float* scores, Size stride) {
  for (Size head = 0; head < bias.cols; ++head)
    for (Size key = 0; key < keys; ++key) scores[head * stride + key] += at_distance(bias, key - position, head);
}

// Computes the attention of a single query, with one key in each lane: a search has too few queries for each sentence
// to fill the lanes with them. WIDTH is the head width if it is known at compile time, and otherwise 0.
template <Size WIDTH, class Row>
S2S_INLINE void attend_heads(const float* query, Size position, Matrix key, Matrix value, Row row, Size keys,
                             const Scoring& scoring, bool cold, float* out) {
  const Size heads = scoring.heads, width = WIDTH ? WIDTH : key.cols / heads, padded = round_up(keys, LANES);
  const float scale = scoring.scale;
  float* const table = scratch(heads * padded);  // [head][key]
  for (Size first = 0; first < keys; first += LANES) {
    const float* rows[LANES];
    for (Size lane = 0; lane < LANES; ++lane) rows[lane] = key[row(min(first + lane, keys - 1))];
    // Prefetch the keys and values: they are seldom in a near cache, and the processor cannot foresee their order.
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
  if (scoring.position_bias.data) add_position_bias(scoring.position_bias, position, keys, table, padded);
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
  // Mix several vectors at a time, so that an addition does not have to wait for the one before it.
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

// `row(i)` gives the row of the ith key and value, and `cold` says that they are not in the cache yet.
// The usual head widths get code of their own.
template <class Row>
void attend(const float* query, Size position, Matrix key, Matrix value, Row row, Size keys, const Scoring& scoring,
            bool cold, float* out) {
  if (key.cols == 32 * scoring.heads)
    attend_heads<32>(query, position, key, value, row, keys, scoring, cold, out);
  else if (key.cols == 64 * scoring.heads && LANES >= 8)
    attend_heads<64>(query, position, key, value, row, keys, scoring, cold, out);
  else
    attend_heads<0>(query, position, key, value, row, keys, scoring, cold, out);
}

void attention(const Attention& a, Matrix out) {
  for (Size s = 0; s < a.sentences; ++s) {
    const Size first = a.query_offsets[s], queries = a.query_offsets[s + 1] - first;
    const Size key = a.key_offsets[s], keys = a.key_offsets[s + 1] - key;
    if (!a.causal && queries <= LANES / 3 + 1) {
      const auto row = [=](Size i) { return key + i; };
      for (Size i = 0; i < queries; ++i)
        attend(a.query[first + i], i, a.key, a.value, row, keys, a.scoring, i == 0, out[first + i]);
    } else {
      const Attention one{a.query, a.key, a.value, a.query_offsets + s, a.key_offsets + s, 1, a.scoring, a.causal};
      each_block(one, [&](const Block& b, const BlockSpace& space) { b.mix_keys(space.weights, a.value, out); });
    }
  }
}

// Adds one block's share to the gradient of the position bias. `space.dscores` must still hold the gradient of the
// weights. A lane without a query adds nothing, since that gradient is zero there.
void add_position_bias_gradient(const Block& b, const BlockSpace& space, Vec expected, Matrix dbias) {
  clear(space.diagonals, b.diagonals());
  for (Size key = 0; key < b.keys; ++key) {
    float* const sums = space.diagonals + b.first_diagonal(key);
    store(sums, load(sums) + load(space.weights + key * LANES) * (load(space.dscores + key * LANES) - expected));
  }
  for (Size i = 0; i < b.diagonals(); ++i) at_distance(dbias, b.distance(i), b.head) += space.diagonals[i];
}

void attention_backward(const Attention& a, Matrix grad, const AttentionGradients& d) {
  for (Size row = 0; row < d.key.rows; ++row) clear(d.key[row], d.key.cols), clear(d.value[row], d.value.cols);
  each_block(a, [&](const Block& b, const BlockSpace& space) {
    const float* const weights = space.weights;
    float* const dscores = space.dscores;
    b.dot(a.value, grad, space.transposed, dscores);  // so far, this is the gradient of the weights
    Vec expected{};
    for (Size i = 0; i < b.keys * LANES; i += LANES) expected += load(weights + i) * load(dscores + i);
    if (d.position_bias.data) add_position_bias_gradient(b, space, expected, d.position_bias);
    for (Size i = 0; i < b.keys * LANES; i += LANES)
      store(dscores + i, load(weights + i) * (load(dscores + i) - expected) * b.scale);
    b.mix_keys(dscores, a.key, d.query);
    b.add_mixed_queries(dscores, a.query, d.key);
    b.add_mixed_queries(weights, grad, d.value);
  });
}

void cached_attention(Matrix query, Matrix key, Matrix value, const int32_t* history, Size steps,
                      const Scoring& scoring, Matrix out) {
  for (Size i = 0; i < query.rows; ++i, history += steps) {
    const auto row = [=](Size step) { return history[step]; };
    attend(query[i], steps - 1, key, value, row, steps, scoring, false, out[i]);
  }
}

}  // namespace
}  // namespace s2s
