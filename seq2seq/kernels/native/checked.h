// The kernels of one instruction set behind the checks of their arguments. Python and recorded programs both call these
// methods, which are those of the reference KernelSet.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>

#include "arrays.h"
#include "dispatch.h"
#include "pool.h"
#include "team.h"

namespace s2s {

enum class Precision { float32, bfloat16, int8 };

inline thread_local bool bfloat16_allowed = false;

// A right factor that `pack` has prepared.
struct Packed {
  Packed(const KernelTable* table, Factor b, Precision precision, Size size)
      : table(table), shape(b), precision(precision), buffer(size) {}
  const KernelTable* table;  // Only this set can use it, since each has its own panel width.
  Factor shape;
  Precision precision;
  Buffer buffer;
};

inline Scoring checked_scoring(Size width, Size heads, std::optional<float> scale,
                               const std::optional<In>& position_bias) {
  require(heads > 0 && width > 0 && width % heads == 0, "the heads must divide the width");
  require(!position_bias || length(*position_bias) % 2 == 1, "a position bias needs an odd number of rows");
  return {heads, scale ? *scale : 1 / std::sqrt(static_cast<float>(width / heads)),
          position_bias ? matrix(*position_bias, length(*position_bias), heads) : Matrix{}};
}

inline Attention attention_problem(const In& query, const In& key, const In& value, const Ids& query_offsets,
                                   const Ids& key_offsets, const Scoring& scoring, bool causal) {
  const Matrix q = matrix(query), k = matrix(key, length(key), q.cols);
  const Size n = length(query_offsets) - 1;
  const Attention a{q, k, like(value, k), offsets(query_offsets, n, q.rows), offsets(key_offsets, n, k.rows),
                    n, scoring, causal};
  for (Size s = 0; s < n; ++s) {
    const Size queries = a.query_offsets[s + 1] - a.query_offsets[s], keys = a.key_offsets[s + 1] - a.key_offsets[s];
    require(causal ? queries == keys : queries == 0 || keys > 0, "a sentence's keys do not suit its queries");
  }
  return a;
}

template <class Mixed>
Cell cell_problem(Size gates, const In& x, const Mixed& mixed, const In& previous, const InVector& bias,
                  const std::optional<InVector>& gain = {}) {
  const Matrix p = matrix(previous), sums = matrix(x, p.rows, gates * p.cols);
  return {sums, like(mixed, sums), p, vector(bias, sums.cols), vector(gain, sums.cols + p.cols)};
}

inline CellGradients cell_gradients(const Cell& c, const In& dhidden, const Out& dx, const Out& dprevious,
                                    const OutVector& dbias) {
  return {like(dhidden, c.previous), like(dx, c.x), like(dprevious, c.previous), vector(dbias, c.x.cols)};
}

inline AdditiveAttention additive_problem(const In& query, const In& key, const In& value, const Ids& sentences,
                                          const Ids& key_offsets, const InVector& score_weight,
                                          const std::optional<In>& coverage,
                                          const std::optional<InVector>& coverage_weight, Matrix weights) {
  const Matrix q = matrix(query), k = matrix(key, length(key), q.cols);
  const Size n = length(key_offsets) - 1;
  const int32_t* bounds = offsets(key_offsets, n, k.rows);
  for (Size s = 0; s < n; ++s) require(bounds[s + 1] - bounds[s] <= weights.cols, "the weights are too narrow");
  require(weights.rows == q.rows && !coverage == !coverage_weight, "the weights or the coverage do not suit the query");
  return {q, k, matrix(value, k.rows, length(value, 1)), like(coverage, weights), indices(sentences, q.rows, n), bounds,
          vector(score_weight, q.cols), vector(coverage_weight, q.cols)};
}

class Kernels {
 public:
  explicit Kernels(const std::string& name) {
    for (const InstructionSet& set : supported_sets())
      if (set.name == name) t = set.table, has = set.extensions;
    require(t, "this processor has no such kernel set");
  }

  Packed* pack(In b, bool int8) const {
    require(!int8 || (length(b) > 0 && length(b) < 1 << 17), "the depth does not suit sums of 32 bits");
    checked_size(length(b, 0), length(b, 1));
    const Factor f = factor(b);
    const Precision precision = int8 ? Precision::int8 : usual_precision();
    auto kernel = t->pack;
    Size size = t->packed_size(f.rows, f.cols);
    if (precision == Precision::int8) {
      kernel = t->quantize;
      size = t->quantized_size(f.rows, f.cols);
    } else if (precision == Precision::bfloat16) {
      kernel = t->pack_bfloat16;
      size = t->packed_size((f.rows + 1) / 2, f.cols);
    }
    auto packed = std::make_unique<Packed>(t, f, precision, size);
    kernel(f, packed->buffer.data());
    return packed.release();
  }

  void allow_bfloat16(bool allowed) const { bfloat16_allowed = allowed; }
  bool bfloat16_is_faster() const { return has.quick_bfloat16; }

  void matmul(In a, In b, Out out, bool accumulate, std::optional<InVector> bias, bool relu) const {
    product(usual_precision(), factor(a), factor(b), nullptr, out, accumulate, bias, relu);
  }

  void matmul_packed(In a, const Packed& b, Out out, bool accumulate, std::optional<InVector> bias, bool relu) const {
    require(b.table == t, "the matrix was packed by another kernel set");
    require(b.precision != Precision::int8 || factor(a).col_stride == 1, "rows must be contiguous to be quantised");
    product(b.precision, factor(a), b.shape, b.buffer.data(), out, accumulate, bias, relu);
  }

  void matmul_listed(In a, Ids sentence_offsets, In table, std::optional<InVector> bias, IdTable lists, Out out) const {
    const Matrix m = matrix(a), rows = matrix(table, length(table), m.cols);
    const int32_t* const bounds = offsets(sentence_offsets, length(lists), m.rows);
    require(rows.rows > 0, "the table is empty");
    for (Size s = 0, width = length(lists, 1); s < length(lists); ++s) {
      const int32_t* const list = data(lists) + s * width;
      int32_t last = -1;
      for (Size i = 0; bounds[s] < bounds[s + 1] && i < width; ++i) last = std::max(last, list[i]);
      if (last >= rows.rows) throw std::out_of_range("an index is out of range");
    }
    t->matmul_listed(m, bounds, length(lists), rows, vector(bias, rows.rows), data(lists),
                     matrix(out, m.rows, length(lists, 1)));
  }

  void add_scaled(InVector x, float scale, OutVector total) const {
    t->add_scaled(data(x), scale, vector(total, length(x)), length(x));
  }

  void add_column_sums(In x, OutVector total) const { t->add_column_sums(matrix(x), vector(total, length(x, 1))); }

  double squared_norm(InVector x) const { return t->squared_norm(data(x), length(x)); }

  void fill(float value, OutVector out) const { std::fill_n(data(out), length(out), value); }

  void copy(In x, Out out) const { dropout(x, {}, 0, 0, 0, out); }

  void multiply(In x, In factors, Out out) const {
    const Matrix m = matrix(x);
    Matrix f = matrix(factors, length(factors) == 1 ? 1 : m.rows, m.cols);
    if (f.rows == 1) f.stride = 0;
    t->multiply(m, f, like(out, m));
  }

  void relu_backward(In y, Out grad) const { t->relu_backward(matrix(y), like(grad, matrix(y))); }

  void swish(In x, float slope, float cubic, Out out) const {
    t->swish(matrix(x), slope, cubic, like(out, matrix(x)));
  }

  void swish_backward(In x, float slope, float cubic, Out grad) const {
    t->swish_backward(matrix(x), slope, cubic, like(grad, matrix(x)));
  }

  void exact_gelu(In x, Out out) const { t->exact_gelu(matrix(x), like(out, matrix(x))); }

  void exact_gelu_backward(In x, Out grad) const { t->exact_gelu_backward(matrix(x), like(grad, matrix(x))); }

  void rotate(Out x, In sinusoids, Ids positions, float sign) const {
    const Matrix m = matrix(x), table = matrix(sinusoids);
    require(table.cols > 0 && table.cols % 2 == 0 && m.cols % table.cols == 0, "the heads must divide the width");
    t->rotate(m, table, indices(positions, m.rows, table.rows), sign);
  }

  void dropout(In x, std::optional<In> residual, double rate, uint32_t key, uint64_t first_row, Out out) const {
    require(rate >= 0 && rate < 1, "the rate must be at least 0 and below 1");
    const Matrix m = matrix(x);
    t->dropout(m, like(residual, m), rate, key, first_row, like(out, m));
  }

  void gather_rows(In table, Ids ids, float scale, std::optional<In> residual, Out out) const {
    const Matrix from = matrix(table), to = matrix(out, length(ids), from.cols);
    t->gather_rows(from, indices(ids, to.rows, from.rows), scale, like(residual, to), to);
  }

  void scatter_rows(In x, Ids ids, float scale, Out table) const {
    const Matrix to = matrix(table), from = matrix(x, length(ids), to.cols);
    t->scatter_rows(from, indices(ids, from.rows, to.rows), scale, to);
  }

  void adam(OutVector weights, InVector gradient, OutVector mean, OutVector variance, float scale, float limit,
            float rate, float beta1, float beta2, float epsilon, float decay_factor) const {
    const Size n = length(weights);
    t->adam(data(weights), vector(gradient, n), vector(mean, n), vector(variance, n), n,
            AdamStep{scale, limit, rate, beta1, beta2, epsilon, decay_factor});
  }

  void norm(In x, InVector gain, std::optional<InVector> bias, bool center, float epsilon, Out out) const {
    const Matrix m = matrix(x);
    t->norm(Norm{m, vector(gain, m.cols), center, epsilon}, vector(bias, m.cols), like(out, m));
  }

  void norm_backward(In x, InVector gain, bool center, float epsilon, In grad, Out dx, OutVector dgain) const {
    const Matrix m = matrix(x);
    t->norm_backward(Norm{m, vector(gain, m.cols), center, epsilon}, like(grad, m), like(dx, m),
                     vector(dgain, m.cols));
  }

  void attention(In query, In key, In value, Ids query_offsets, Ids key_offsets, Size heads, bool causal, Out out,
                 std::optional<float> scale, std::optional<In> position_bias) const {
    const Scoring scoring = checked_scoring(length(query, 1), heads, scale, position_bias);
    const Attention a = attention_problem(query, key, value, query_offsets, key_offsets, scoring, causal);
    t->attention(a, like(out, a.query));
  }

  void attention_backward(In query, In key, In value, Ids query_offsets, Ids key_offsets, Size heads, bool causal,
                          In grad, Out dquery, Out dkey, Out dvalue, std::optional<float> scale,
                          std::optional<In> position_bias, std::optional<Out> dposition_bias) const {
    require(position_bias || !dposition_bias, "there is no position bias to take the gradient of");
    const Scoring scoring = checked_scoring(length(query, 1), heads, scale, position_bias);
    const Attention a = attention_problem(query, key, value, query_offsets, key_offsets, scoring, causal);
    t->attention_backward(a, like(grad, a.query),
                          AttentionGradients{like(dquery, a.query), like(dkey, a.key), like(dvalue, a.key),
                                             like(dposition_bias, scoring.position_bias)});
  }

  void cached_attention(In query, In key, In value, IdTable history, Size heads, Out out,
                        std::optional<float> scale, std::optional<In> position_bias) const {
    const Matrix q = matrix(query), k = matrix(key, length(key), q.cols);
    const Scoring scoring = checked_scoring(q.cols, heads, scale, position_bias);
    require(length(history, 1) > 0, "the history is empty");
    checked_size(heads, length(history, 1));
    t->cached_attention(q, k, like(value, k), indices(history, q.rows, k.rows), length(history, 1), scoring,
                        like(out, q));
  }

  void lstm(In x, In mixed, In previous, InVector bias, std::optional<InVector> gain, Out hidden, Out memory) const {
    const Cell c = cell_problem(4, x, mixed, previous, bias, gain);
    t->lstm(c, like(hidden, c.previous), like(memory, c.previous));
  }

  void lstm_backward(In x, Out mixed, In previous, InVector bias, std::optional<InVector> gain, In dhidden, Out dx,
                     Out dprevious, OutVector dbias, Out dmemory, std::optional<OutVector> dgain) const {
    const Cell c = cell_problem(4, x, mixed, previous, bias, gain);
    require(!gain == !dgain, "a gain needs its gradient");
    t->lstm_backward(c, cell_gradients(c, dhidden, dx, dprevious, dbias), like(dmemory, c.previous),
                     dgain ? vector(*dgain, length(*gain)) : nullptr);
  }

  void gru(In x, In mixed, In previous, InVector bias, Out hidden) const {
    t->gru(cell_problem(3, x, mixed, previous, bias), like(hidden, matrix(previous)));
  }

  void gru_backward(In x, Out mixed, In previous, InVector bias, In dhidden, Out dx, Out dprevious,
                    OutVector dbias) const {
    const Cell c = cell_problem(3, x, mixed, previous, bias);
    t->gru_backward(c, cell_gradients(c, dhidden, dx, dprevious, dbias));
  }

  void rnn(In x, In mixed, In previous, InVector bias, Out hidden) const {
    t->rnn(cell_problem(1, x, mixed, previous, bias), like(hidden, matrix(previous)));
  }

  void rnn_backward(In x, Out mixed, In previous, InVector bias, In dhidden, Out dx, Out dprevious,
                    OutVector dbias) const {
    const Cell c = cell_problem(1, x, mixed, previous, bias);
    t->rnn_backward(c, cell_gradients(c, dhidden, dx, dprevious, dbias));
  }

  void additive_attention(In query, In key, In value, Ids sentences, Ids key_offsets, InVector score_weight,
                          std::optional<In> coverage, std::optional<InVector> coverage_weight, Out weights,
                          Out context) const {
    const AdditiveAttention a = additive_problem(query, key, value, sentences, key_offsets, score_weight, coverage,
                                                 coverage_weight, matrix(weights));
    t->additive_attention(a, matrix(weights), matrix(context, a.query.rows, a.value.cols));
  }

  void additive_attention_backward(In query, In key, In value, Ids sentences, Ids key_offsets, InVector score_weight,
                                   std::optional<In> coverage, std::optional<InVector> coverage_weight, In weights,
                                   In dcontext, Out dquery, Out dkey, Out dvalue, Out dcoverage,
                                   OutVector dscore_weight, OutVector dcoverage_weight) const {
    const Matrix w = matrix(weights);
    const AdditiveAttention a =
        additive_problem(query, key, value, sentences, key_offsets, score_weight, coverage, coverage_weight, w);
    const AdditiveGradients d{like(dquery, a.query), like(dkey, a.key), like(dvalue, a.value), like(dcoverage, w),
                              vector(dscore_weight, a.query.cols), vector(dcoverage_weight, a.query.cols)};
    t->additive_attention_backward(a, w, matrix(dcontext, w.rows, a.value.cols), d);
  }

  void paired_cross_entropy(Out logits, Ids targets, float smoothing, float r_drop, OutVector losses) const {
    const Matrix m = matrix(logits);
    require(m.rows % 2 == 0, "the rows must come in pairs");
    t->paired_cross_entropy(m, indices(targets, m.rows, m.cols), smoothing, r_drop, vector(losses, m.rows));
  }

  void cross_entropy(Out logits, Ids targets, float smoothing, bool gradient, OutVector losses) const {
    const Matrix m = matrix(logits);
    t->cross_entropy(m, indices(targets, m.rows, m.cols), smoothing, gradient, vector(losses, m.rows));
  }

  void add_softmax(In logits, Out total) const { t->add_softmax(matrix(logits), like(total, matrix(logits))); }

  void log(Out x) const { t->log(matrix(x)); }

  void top_tokens(In logits, In masks, Ids mask_of_row, Out log_probs, Dense<int32_t, 2> tokens,
                  OutVector normalizers) const {
    const Matrix m = matrix(logits), mask = matrix(masks, length(masks), m.cols);
    require(length(tokens, 1) > 0, "at least one token must be asked for");
    t->top_tokens(m, mask, indices(mask_of_row, m.rows, mask.rows), matrix(log_probs, m.rows, length(tokens, 1)),
                  vector(tokens, m.rows), vector(normalizers, m.rows));
  }

  // composite.cpp has these two.
  void output_layer_gradients(In x, In weight, std::optional<InVector> bias, Ids targets, float smoothing, float r_drop,
                              Size most_rows, OutVector losses, std::optional<Out> dx, std::optional<Out> dweight,
                              std::optional<OutVector> dbias) const;
  void muon(Dense<float, 2> weights, Dense<float, 2> gradient, Dense<float, 2> momentum, float scale, float limit,
            float beta, float step_size, float decay_factor) const;

 private:
  Precision usual_precision() const {
    return bfloat16_allowed && has.bfloat16 ? Precision::bfloat16 : Precision::float32;
  }

  void product(Precision precision, Factor a, Factor b, const float* packed, const Out& out, bool accumulate,
               const std::optional<InVector>& bias, bool relu) const {
    require(a.cols == b.rows, "the factors' shapes do not match");
    auto kernel = t->matmul;
    if (precision == Precision::bfloat16) kernel = t->matmul_bfloat16;
    if (precision == Precision::int8) kernel = has.dot_product ? t->matmul_dot_product : t->matmul_int8;
    const Product whole{a, b, packed, 0, matrix(out, a.rows, b.cols), accumulate, vector(bias, b.cols), relu};
    Team* const team = packed && precision != Precision::bfloat16 ? Team::current() : nullptr;
    // Fetching the weights takes about as long as multiplying four rows by them.
    const Size parts = team ? std::min(team->size(), (a.rows + 4) * b.rows * b.cols / LEAST_SHARE) : 1;
    if (parts <= 1) return kernel(whole);
    const Size width = ((b.cols + parts - 1) / parts + WIDEST_PANEL - 1) / WIDEST_PANEL * WIDEST_PANEL;
    team->share_out((b.cols + width - 1) / width, [&](Size index) {
      Product part = whole;
      part.first_col = index * width;
      part.out.data += part.first_col, part.out.cols = std::min(width, b.cols - part.first_col);
      if (part.bias) part.bias += part.first_col;
      kernel(part);
    });
  }

  static constexpr Size LEAST_SHARE = 1 << 18;  // multiplications that are worth handing to another thread

  const KernelTable* t = nullptr;
  Extensions has{};
};

}  // namespace s2s
