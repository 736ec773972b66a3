// One step of a recurrent cell, and of additive attention. The backward passes compute the activations again.
#pragma once

#include "elementwise.h"
#include "norm.h"
#include "softmax.h"

namespace s2s {
namespace {

S2S_INLINE void add(const float* a, const float* b, float* to, Size size) {
  each_vector(size, [&](Size i, auto lanes) { lanes.store(to + i, lanes.load(a + i) + lanes.load(b + i)); });
}

S2S_INLINE Matrix as_row(float* data, Size size) { return {data, 1, size, size}; }

// Holds the intermediate values of one row of an LSTM step, in the thread's working space.
struct LstmRow {
  S2S_INLINE explicit LstmRow(const Cell& cell) : c(cell), size(cell.previous.cols) {
    sums = scratch(14 * size), gates = sums + 4 * size, dgates = gates + 4 * size;
    shown = dgates + 4 * size, memory = shown + size;
  }

  S2S_INLINE Norm gates_norm() const { return {as_row(sums, 4 * size), c.gain, true, CELL_EPSILON}; }
  S2S_INLINE Norm memory_norm() const { return {as_row(memory, size), c.gain + 4 * size, true, CELL_EPSILON}; }

  // Fills in the activated `gates`, the new `memory`, and `shown`, the tanh of the memory after its LayerNorm if any.
  void compute(Size row) const {
    add(c.x[row], c.mixed[row], sums, 4 * size);
    if (c.gain) norm(gates_norm(), c.bias, as_row(gates, 4 * size));
    else add(sums, c.bias, gates, 4 * size);
    each_vector(size, [&](Size i, auto lanes) {
      float* const at = gates + i;
      const Vec input = sigmoid(lanes.load(at)), forget = sigmoid(lanes.load(at + size) + 1.0f);
      const Vec candidate = tanh(lanes.load(at + 2 * size));
      lanes.store(at, input), lanes.store(at + size, forget), lanes.store(at + 2 * size, candidate);
      lanes.store(at + 3 * size, sigmoid(lanes.load(at + 3 * size)));
      lanes.store(memory + i, forget * lanes.load(c.previous[row] + i) + input * candidate);
    });
    if (c.gain) norm(memory_norm(), nullptr, as_row(shown, size));
    const float* const from = c.gain ? shown : memory;
    each_vector(size, [&](Size i, auto lanes) { lanes.store(shown + i, tanh(lanes.load(from + i))); });
  }

  static constexpr float CELL_EPSILON = 1e-5f;
  const Cell& c;
  Size size;
  float *sums, *gates, *dgates, *shown, *memory;
};

void lstm(const Cell& c, Matrix hidden, Matrix memory) {
  const LstmRow r(c);
  for (Size row = 0; row < c.x.rows; ++row) {
    r.compute(row);
    copy(r.memory, memory[row], r.size);
    each_vector(r.size, [&](Size i, auto lanes) {
      lanes.store(hidden[row] + i, lanes.load(r.gates + 3 * r.size + i) * lanes.load(r.shown + i));
    });
  }
}

void lstm_backward(const Cell& c, const CellGradients& d, Matrix dmemory, float* dgain) {
  const LstmRow r(c);
  const Size size = r.size;
  for (Size row = 0; row < c.x.rows; ++row) {
    r.compute(row);
    each_vector(size, [&](Size i, auto lanes) {
      const Vec grad = lanes.load(d.hidden[row] + i), shown = lanes.load(r.shown + i);
      const Vec output = lanes.load(r.gates + 3 * size + i);
      lanes.store(r.dgates + 3 * size + i, grad * shown * output * (1.0f - output));
      lanes.store(r.shown + i, grad * output * (1.0f - shown * shown));
    });
    if (c.gain) norm_backward(r.memory_norm(), as_row(r.shown, size), as_row(dmemory[row], size), dgain + 4 * size);
    else add_scaled(r.shown, 1, dmemory[row], size);
    each_vector(size, [&](Size i, auto lanes) {
      const Vec grad = lanes.load(dmemory[row] + i), input = lanes.load(r.gates + i);
      const Vec forget = lanes.load(r.gates + size + i), candidate = lanes.load(r.gates + 2 * size + i);
      lanes.store(r.dgates + i, grad * candidate * input * (1.0f - input));
      lanes.store(r.dgates + size + i, grad * lanes.load(c.previous[row] + i) * forget * (1.0f - forget));
      lanes.store(r.dgates + 2 * size + i, grad * input * (1.0f - candidate * candidate));
      lanes.store(d.previous[row] + i, lanes.load(d.previous[row] + i) + grad * forget);
    });
    add_scaled(r.dgates, 1, d.bias, 4 * size);
    if (c.gain) {
      clear(c.mixed[row], 4 * size);
      norm_backward(r.gates_norm(), as_row(r.dgates, 4 * size), as_row(c.mixed[row], 4 * size), dgain);
    } else {
      copy(r.dgates, c.mixed[row], 4 * size);
    }
    add_scaled(c.mixed[row], 1, d.x[row], 4 * size);
  }
}

struct GruGates {
  Vec reset, update, recalled, candidate;
};

template <class Lanes>
S2S_INLINE GruGates gru_gates(const Cell& c, Size row, Size i, Lanes lanes) {
  const Size size = c.previous.cols;
  const auto given = [&](Size at) { return lanes.load(c.x[row] + at) + lanes.load(c.bias + at); };
  const Vec reset = sigmoid(given(i) + lanes.load(c.mixed[row] + i));
  const Vec update = sigmoid(given(size + i) + lanes.load(c.mixed[row] + size + i));
  const Vec recalled = lanes.load(c.mixed[row] + 2 * size + i);
  return {reset, update, recalled, tanh(given(2 * size + i) + reset * recalled)};
}

void gru(const Cell& c, Matrix hidden) {
  each_vector(hidden, [&](Size row, Size i, auto lanes) {
    const GruGates g = gru_gates(c, row, i, lanes);
    lanes.store(hidden[row] + i, g.candidate + g.update * (lanes.load(c.previous[row] + i) - g.candidate));
  });
}

// Adds a gate's gradient `dx` to those of the input and the bias, and replaces its part of `mixed` by `dmixed`.
template <class Lanes>
S2S_INLINE void pass_back(const Cell& c, const CellGradients& d, Size row, Size at, Lanes lanes, Vec dx, Vec dmixed) {
  lanes.store(d.x[row] + at, lanes.load(d.x[row] + at) + dx);
  lanes.store(d.bias + at, lanes.load(d.bias + at) + dx);
  lanes.store(c.mixed[row] + at, dmixed);
}

void gru_backward(const Cell& c, const CellGradients& d) {
  const Size size = c.previous.cols;
  each_vector(c.previous, [&](Size row, Size i, auto lanes) {
    const GruGates g = gru_gates(c, row, i, lanes);
    const Vec grad = lanes.load(d.hidden[row] + i);
    const Vec dcandidate = grad * (1.0f - g.update) * (1.0f - g.candidate * g.candidate);
    const Vec dreset = dcandidate * g.recalled * g.reset * (1.0f - g.reset);
    const Vec dupdate = grad * (lanes.load(c.previous[row] + i) - g.candidate) * g.update * (1.0f - g.update);
    pass_back(c, d, row, i, lanes, dreset, dreset);
    pass_back(c, d, row, size + i, lanes, dupdate, dupdate);
    pass_back(c, d, row, 2 * size + i, lanes, dcandidate, dcandidate * g.reset);
    lanes.store(d.previous[row] + i, lanes.load(d.previous[row] + i) + grad * g.update);
  });
}

template <class Lanes>
S2S_INLINE Vec rnn_output(const Cell& c, Size row, Size i, Lanes lanes) {
  return tanh(lanes.load(c.x[row] + i) + lanes.load(c.mixed[row] + i) + lanes.load(c.bias + i));
}

void rnn(const Cell& c, Matrix hidden) {
  each_vector(hidden, [&](Size row, Size i, auto lanes) {
    lanes.store(hidden[row] + i, rnn_output(c, row, i, lanes));
  });
}

void rnn_backward(const Cell& c, const CellGradients& d) {
  each_vector(c.previous, [&](Size row, Size i, auto lanes) {
    const Vec y = rnn_output(c, row, i, lanes), dsum = lanes.load(d.hidden[row] + i) * (1.0f - y * y);
    pass_back(c, d, row, i, lanes, dsum, dsum);
  });
}

S2S_INLINE float dot(const float* a, const float* b, Size size) {
  Vec products{};
  each_vector(size, [&](Size i, auto lanes) { products += lanes.load(a + i) * lanes.load(b + i); });
  return sum(products);
}

// Returns tanh(key + query + coverage * coverage_weight) for the query `row` and the key `first + j`, from column i on.
template <class Lanes>
S2S_INLINE Vec match(const AdditiveAttention& a, Size row, Size first, Size j, Size i, Lanes lanes) {
  Vec total = lanes.load(a.key[first + j] + i) + lanes.load(a.query[row] + i);
  if (a.coverage.data) total += a.coverage[row][j] * lanes.load(a.coverage_weight + i);
  return tanh(total);
}

void additive_attention(const AdditiveAttention& a, Matrix weights, Matrix context) {
  for (Size row = 0; row < a.query.rows; ++row) {
    const Size first = a.offsets[a.sentences[row]], length = a.offsets[a.sentences[row] + 1] - first;
    float* const w = weights[row];
    clear(w, weights.cols);
    for (Size j = 0; j < length; ++j) {
      Vec products{};
      each_vector(a.query.cols, [&](Size i, auto lanes) {
        products += match(a, row, first, j, i, lanes) * lanes.load(a.score_weight + i);
      });
      w[j] = sum(products);
    }
    const float top = row_max(w, length);
    Vec total{};
    each_vector(length, [&](Size j, auto lanes) {
      const Vec e = exp(lanes.load(w + j, -INF) - top);
      lanes.store(w + j, e);
      total += e;
    });
    const float inverse = 1 / sum(total);
    clear(context[row], context.cols);
    for (Size j = 0; j < length; ++j) add_scaled(a.value[first + j], w[j] *= inverse, context[row], context.cols);
  }
}

void additive_attention_backward(const AdditiveAttention& a, Matrix weights, Matrix dcontext,
                                 const AdditiveGradients& d) {
  float* const dweights = scratch(weights.cols);
  for (Size row = 0; row < a.query.rows; ++row) {
    const Size first = a.offsets[a.sentences[row]], length = a.offsets[a.sentences[row] + 1] - first;
    const float* const w = weights[row];
    for (Size j = 0; j < length; ++j) {
      dweights[j] = d.coverage[row][j] + dot(dcontext[row], a.value[first + j], dcontext.cols);
      add_scaled(dcontext[row], w[j], d.value[first + j], dcontext.cols);
    }
    const float expected = dot(w, dweights, length);
    clear(d.query[row], d.query.cols);
    for (Size j = 0; j < length; ++j) {
      const float dscore = w[j] * (dweights[j] - expected);
      Vec dcovered{};
      each_vector(a.query.cols, [&](Size i, auto lanes) {
        const auto add_to = [&](float* to, Vec v) { lanes.store(to + i, lanes.load(to + i) + v); };
        const Vec m = match(a, row, first, j, i, lanes);
        const Vec dtotal = dscore * lanes.load(a.score_weight + i) * (1.0f - m * m);
        add_to(d.score_weight, dscore * m), add_to(d.query[row], dtotal), add_to(d.key[first + j], dtotal);
        if (!a.coverage.data) return;
        add_to(d.coverage_weight, dtotal * a.coverage[row][j]);
        dcovered += dtotal * lanes.load(a.coverage_weight + i);
      });
      d.coverage[row][j] += sum(dcovered);
    }
  }
}

}  // namespace
}  // namespace s2s
