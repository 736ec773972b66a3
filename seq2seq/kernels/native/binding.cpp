// The Python module. `Kernels(name)` has the methods of the reference KernelSet, for one instruction set. Each method
// checks its arguments, and then releases the interpreter's lock while it computes.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <chrono>
#include <cmath>

#include "arrays.h"
#include "dispatch.h"
#include "pool.h"

namespace s2s {
namespace {

// Releases the interpreter's lock for as long as it lives.
//
// A thread that wants the lock back and finds it taken goes to sleep, and waking up takes longer than the few lines of
// Python between two kernels. So the thread first spins for up to a millisecond, until the other one has entered its
// next kernel.
class Unlocked {
 public:
  Unlocked() : state_(PyEval_SaveThread()) { in_python.store(false); }
  ~Unlocked() {
    if (in_python.exchange(true)) {
      const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
      while ((in_python.load() || in_python.exchange(true)) && std::chrono::steady_clock::now() < deadline) {}
    }
    PyEval_RestoreThread(state_);
  }

 private:
  static inline std::atomic<bool> in_python{false};  // This is only a hint. The lock itself does the locking.
  PyThreadState* state_;
};

template <class Kernel, class... Arguments>
auto run(Kernel kernel, Arguments... arguments) {
  Unlocked unlocked;
  FlushDenormals flushed;
  return kernel(arguments...);
}

// Returns the number of elements in an array of this shape. Throws std::bad_alloc if no such array could exist.
Size checked_size(const std::vector<Size>& shape) {
  constexpr Size LIMIT = PTRDIFF_MAX / 1024;  // leaves room for padding and rounding
  Size size = 1;
  for (Size extent : shape) {
    require(extent >= 0, "a shape is negative");
    if (extent > LIMIT || __builtin_mul_overflow(size, extent, &size) || size > LIMIT) throw std::bad_alloc();
  }
  return size;
}

enum class Precision { float32, bfloat16, int8 };

thread_local bool bfloat16_allowed = false;

// A right factor that `pack` has prepared.
struct Packed {
  Packed(const KernelTable* table, Factor b, Precision precision, Size size)
      : table(table), shape(b), precision(precision), buffer(size) {}
  const KernelTable* table;  // Only this set can use it, since each has its own panel width.
  Factor shape;
  Precision precision;
  Buffer buffer;
};

Scoring checked_scoring(Size width, Size heads, std::optional<float> scale, const std::optional<In>& position_bias) {
  require(heads > 0 && width > 0 && width % heads == 0, "the heads must divide the width");
  require(!position_bias || length(*position_bias) % 2 == 1, "a position bias needs an odd number of rows");
  return {heads, scale ? *scale : 1 / std::sqrt(static_cast<float>(width / heads)),
          position_bias ? matrix(*position_bias, length(*position_bias), heads) : Matrix{}};
}

Attention attention_problem(const In& query, const In& key, const In& value, const Ids& query_offsets,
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

CellGradients cell_gradients(const Cell& c, const In& dhidden, const Out& dx, const Out& dprevious,
                             const OutVector& dbias) {
  return {like(dhidden, c.previous), like(dx, c.x), like(dprevious, c.previous), vector(dbias, c.x.cols)};
}

AdditiveAttention additive_problem(const In& query, const In& key, const In& value, const Ids& sentences,
                                   const Ids& key_offsets, const InVector& score_weight,
                                   const std::optional<In>& coverage, const std::optional<InVector>& coverage_weight,
                                   Matrix weights) {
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
    for (const auto& [known, table] : supported_sets())
      if (known == name) t = table;
    require(t, "this processor has no such kernel set");
    has = extensions(t);
  }

  nb::ndarray<nb::numpy, float> empty(const std::vector<Size>& shape) const {
    require(shape.size() <= 32, "a shape has too many axes");
    auto buffer = std::make_unique<Buffer>(checked_size(shape));
    const nb::capsule owner(buffer.get(), [](void* p) noexcept { delete static_cast<Buffer*>(p); });
    float* const floats = buffer.release()->data();
    const std::vector<size_t> extents(shape.begin(), shape.end());
    return {floats, extents.size(), extents.data(), owner};
  }

  Packed* pack(In b, bool int8) const {
    require(!int8 || (length(b) > 0 && length(b) < 1 << 17), "the depth does not suit sums of 32 bits");
    checked_size({length(b, 0), length(b, 1)});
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
    run(kernel, f, packed->buffer.data());
    return packed.release();
  }

  void allow_bfloat16(bool allowed) const { bfloat16_allowed = allowed; }
  bool bfloat16_is_faster() const { return has.quick_bfloat16; }

  void matmul(In a, In b, Out out, bool accumulate, std::optional<InVector> bias, bool relu) const {
    multiply(usual_precision(), factor(a), factor(b), nullptr, out, accumulate, bias, relu);
  }

  void matmul_packed(In a, const Packed& b, Out out, bool accumulate, std::optional<InVector> bias, bool relu) const {
    require(b.table == t, "the matrix was packed by another kernel set");
    require(b.precision != Precision::int8 || factor(a).col_stride == 1, "rows must be contiguous to be quantised");
    multiply(b.precision, factor(a), b.shape, b.buffer.data(), out, accumulate, bias, relu);
  }

  void add_scaled(InVector x, float scale, OutVector total) const {
    run(t->add_scaled, data(x), scale, vector(total, length(x)), length(x));
  }

  void add_column_sums(In x, OutVector total) const { run(t->add_column_sums, matrix(x), vector(total, length(x, 1))); }

  double squared_norm(InVector x) const { return run(t->squared_norm, data(x), length(x)); }

  void relu_backward(In y, Out grad) const { run(t->relu_backward, matrix(y), like(grad, matrix(y))); }

  void swish(In x, float slope, float cubic, Out out) const {
    run(t->swish, matrix(x), slope, cubic, like(out, matrix(x)));
  }

  void swish_backward(In x, float slope, float cubic, Out grad) const {
    run(t->swish_backward, matrix(x), slope, cubic, like(grad, matrix(x)));
  }

  void exact_gelu(In x, Out out) const { run(t->exact_gelu, matrix(x), like(out, matrix(x))); }

  void exact_gelu_backward(In x, Out grad) const { run(t->exact_gelu_backward, matrix(x), like(grad, matrix(x))); }

  void rotate(Out x, In sinusoids, Ids positions, float sign) const {
    const Matrix m = matrix(x), table = matrix(sinusoids);
    require(table.cols > 0 && table.cols % 2 == 0 && m.cols % table.cols == 0, "the heads must divide the width");
    run(t->rotate, m, table, indices(positions, m.rows, table.rows), sign);
  }

  void dropout(In x, std::optional<In> residual, double rate, uint32_t key, uint64_t first_row, Out out) const {
    require(rate >= 0 && rate < 1, "the rate must be at least 0 and below 1");
    const Matrix m = matrix(x);
    run(t->dropout, m, like(residual, m), rate, key, first_row, like(out, m));
  }

  void gather_rows(In table, Ids ids, float scale, std::optional<In> residual, Out out) const {
    const Matrix from = matrix(table), to = matrix(out, length(ids), from.cols);
    run(t->gather_rows, from, indices(ids, to.rows, from.rows), scale, like(residual, to), to);
  }

  void scatter_rows(In x, Ids ids, float scale, Out table) const {
    const Matrix to = matrix(table), from = matrix(x, length(ids), to.cols);
    run(t->scatter_rows, from, indices(ids, from.rows, to.rows), scale, to);
  }

  void adam(OutVector weights, InVector gradient, OutVector mean, OutVector variance, float scale, float limit,
            float rate, float beta1, float beta2, float epsilon, float decay_factor) const {
    const Size n = length(weights);
    run(t->adam, data(weights), vector(gradient, n), vector(mean, n), vector(variance, n), n,
        AdamStep{scale, limit, rate, beta1, beta2, epsilon, decay_factor});
  }

  void norm(In x, InVector gain, std::optional<InVector> bias, bool center, float epsilon, Out out) const {
    const Matrix m = matrix(x);
    run(t->norm, Norm{m, vector(gain, m.cols), center, epsilon}, vector(bias, m.cols), like(out, m));
  }

  void norm_backward(In x, InVector gain, bool center, float epsilon, In grad, Out dx, OutVector dgain) const {
    const Matrix m = matrix(x);
    run(t->norm_backward, Norm{m, vector(gain, m.cols), center, epsilon}, like(grad, m), like(dx, m),
        vector(dgain, m.cols));
  }

  void attention(In query, In key, In value, Ids query_offsets, Ids key_offsets, Size heads, bool causal, Out out,
                 std::optional<float> scale, std::optional<In> position_bias) const {
    const Scoring scoring = checked_scoring(length(query, 1), heads, scale, position_bias);
    const Attention a = attention_problem(query, key, value, query_offsets, key_offsets, scoring, causal);
    run(t->attention, a, like(out, a.query));
  }

  void attention_backward(In query, In key, In value, Ids query_offsets, Ids key_offsets, Size heads, bool causal,
                          In grad, Out dquery, Out dkey, Out dvalue, std::optional<float> scale,
                          std::optional<In> position_bias, std::optional<Out> dposition_bias) const {
    require(position_bias || !dposition_bias, "there is no position bias to take the gradient of");
    const Scoring scoring = checked_scoring(length(query, 1), heads, scale, position_bias);
    const Attention a = attention_problem(query, key, value, query_offsets, key_offsets, scoring, causal);
    run(t->attention_backward, a, like(grad, a.query),
        AttentionGradients{like(dquery, a.query), like(dkey, a.key), like(dvalue, a.key),
                           like(dposition_bias, scoring.position_bias)});
  }

  void cached_attention(In query, In key, In value, Dense<const int32_t, 2> history, Size heads, Out out,
                        std::optional<float> scale, std::optional<In> position_bias) const {
    const Matrix q = matrix(query), k = matrix(key, length(key), q.cols);
    const Scoring scoring = checked_scoring(q.cols, heads, scale, position_bias);
    require(length(history, 1) > 0, "the history is empty");
    checked_size({heads, length(history, 1)});
    run(t->cached_attention, q, k, like(value, k), indices(history, q.rows, k.rows), length(history, 1), scoring,
        like(out, q));
  }

  void lstm(In x, In mixed, In previous, InVector bias, std::optional<InVector> gain, Out hidden, Out memory) const {
    const Cell c = cell_problem(4, x, mixed, previous, bias, gain);
    run(t->lstm, c, like(hidden, c.previous), like(memory, c.previous));
  }

  void lstm_backward(In x, Out mixed, In previous, InVector bias, std::optional<InVector> gain, In dhidden, Out dx,
                     Out dprevious, OutVector dbias, Out dmemory, std::optional<OutVector> dgain) const {
    const Cell c = cell_problem(4, x, mixed, previous, bias, gain);
    require(!gain == !dgain, "a gain needs its gradient");
    run(t->lstm_backward, c, cell_gradients(c, dhidden, dx, dprevious, dbias), like(dmemory, c.previous),
        dgain ? vector(*dgain, length(*gain)) : nullptr);
  }

  void gru(In x, In mixed, In previous, InVector bias, Out hidden) const {
    run(t->gru, cell_problem(3, x, mixed, previous, bias), like(hidden, matrix(previous)));
  }

  void gru_backward(In x, Out mixed, In previous, InVector bias, In dhidden, Out dx, Out dprevious,
                    OutVector dbias) const {
    const Cell c = cell_problem(3, x, mixed, previous, bias);
    run(t->gru_backward, c, cell_gradients(c, dhidden, dx, dprevious, dbias));
  }

  void rnn(In x, In mixed, In previous, InVector bias, Out hidden) const {
    run(t->rnn, cell_problem(1, x, mixed, previous, bias), like(hidden, matrix(previous)));
  }

  void rnn_backward(In x, Out mixed, In previous, InVector bias, In dhidden, Out dx, Out dprevious,
                    OutVector dbias) const {
    const Cell c = cell_problem(1, x, mixed, previous, bias);
    run(t->rnn_backward, c, cell_gradients(c, dhidden, dx, dprevious, dbias));
  }

  void additive_attention(In query, In key, In value, Ids sentences, Ids key_offsets, InVector score_weight,
                          std::optional<In> coverage, std::optional<InVector> coverage_weight, Out weights,
                          Out context) const {
    const AdditiveAttention a = additive_problem(query, key, value, sentences, key_offsets, score_weight, coverage,
                                                 coverage_weight, matrix(weights));
    run(t->additive_attention, a, matrix(weights), matrix(context, a.query.rows, a.value.cols));
  }

  void additive_attention_backward(In query, In key, In value, Ids sentences, Ids key_offsets, InVector score_weight,
                                   std::optional<In> coverage, std::optional<InVector> coverage_weight, In weights,
                                   In dcontext, Out dquery, Out dkey, Out dvalue, Out dcoverage,
                                   OutVector dscore_weight, OutVector dcoverage_weight) const {
    const Matrix w = matrix(weights);
    const AdditiveAttention a =
        additive_problem(query, key, value, sentences, key_offsets, score_weight, coverage, coverage_weight, w);
    run(t->additive_attention_backward, a, w, matrix(dcontext, w.rows, a.value.cols),
        AdditiveGradients{like(dquery, a.query), like(dkey, a.key), like(dvalue, a.value), like(dcoverage, w),
                          vector(dscore_weight, a.query.cols), vector(dcoverage_weight, a.query.cols)});
  }

  void paired_cross_entropy(Out logits, Ids targets, float smoothing, float r_drop, OutVector losses) const {
    const Matrix m = matrix(logits);
    require(m.rows % 2 == 0, "the rows must come in pairs");
    run(t->paired_cross_entropy, m, indices(targets, m.rows, m.cols), smoothing, r_drop, vector(losses, m.rows));
  }

  void cross_entropy(Out logits, Ids targets, float smoothing, bool gradient, OutVector losses) const {
    const Matrix m = matrix(logits);
    run(t->cross_entropy, m, indices(targets, m.rows, m.cols), smoothing, gradient, vector(losses, m.rows));
  }

  void top_tokens(In logits, In masks, Ids mask_of_row, Out log_probs, Dense<int32_t, 2> tokens,
                  OutVector normalizers) const {
    const Matrix m = matrix(logits), mask = matrix(masks, length(masks), m.cols);
    require(length(tokens, 1) > 0, "at least one token must be asked for");
    run(t->top_tokens, m, mask, indices(mask_of_row, m.rows, mask.rows), matrix(log_probs, m.rows, length(tokens, 1)),
        vector(tokens, m.rows), vector(normalizers, m.rows));
  }

 private:
  Precision usual_precision() const {
    return bfloat16_allowed && has.bfloat16 ? Precision::bfloat16 : Precision::float32;
  }

  void multiply(Precision precision, Factor a, Factor b, const float* packed, const Out& out, bool accumulate,
                const std::optional<InVector>& bias, bool relu) const {
    require(a.cols == b.rows, "the factors' shapes do not match");
    auto kernel = t->matmul;
    if (precision == Precision::bfloat16) kernel = t->matmul_bfloat16;
    if (precision == Precision::int8) kernel = has.vnni ? t->matmul_vnni : t->matmul_int8;
    run(kernel, Product{a, b, packed, matrix(out, a.rows, b.cols), accumulate, vector(bias, b.cols), relu});
  }

  const KernelTable* t = nullptr;
  Extensions has{};
};

// Arrays are never converted: a converted copy would silently swallow what a kernel writes.
auto array(const char* name) { return nb::arg(name).noconvert(); }
auto optional_array(const char* name) { return nb::arg(name).noconvert().none(); }

}  // namespace

NB_MODULE(_native, module) {
  using namespace nb::literals;
  using K = Kernels;
  nb::set_leak_warnings(false);  // Threads that are still alive at exit may hold arrays.

  module.def("release_memory", release_memory);
  module.def("supported_sets", [] {
    std::vector<std::string> names;
    for (const auto& set : supported_sets()) names.push_back(set.first);
    return names;
  });
  nb::class_<Packed>(module, "Packed");
  nb::class_<K>(module, "Kernels")
      .def(nb::init<const std::string&>())
      .def("empty", &K::empty, "shape"_a)
      .def("allow_bfloat16", &K::allow_bfloat16, "allowed"_a)
      .def("bfloat16_is_faster", &K::bfloat16_is_faster)
      .def("pack", &K::pack, array("b"), "int8"_a = false)
      .def("matmul", &K::matmul_packed, array("a"), "b"_a, array("out"), "accumulate"_a = false,
           optional_array("bias") = nb::none(), "relu"_a = false)
      .def("matmul", &K::matmul, array("a"), array("b"), array("out"), "accumulate"_a = false,
           optional_array("bias") = nb::none(), "relu"_a = false)
      .def("add_scaled", &K::add_scaled, array("x"), "scale"_a, array("total"))
      .def("add_column_sums", &K::add_column_sums, array("x"), array("total"))
      .def("squared_norm", &K::squared_norm, array("x"))
      .def("relu_backward", &K::relu_backward, array("y"), array("grad"))
      .def("swish", &K::swish, array("x"), "slope"_a, "cubic"_a, array("out"))
      .def("swish_backward", &K::swish_backward, array("x"), "slope"_a, "cubic"_a, array("grad"))
      .def("exact_gelu", &K::exact_gelu, array("x"), array("out"))
      .def("exact_gelu_backward", &K::exact_gelu_backward, array("x"), array("grad"))
      .def("rotate", &K::rotate, array("x"), array("sinusoids"), array("positions"), "sign"_a)
      .def("dropout", &K::dropout, array("x"), optional_array("residual"), "rate"_a, "key"_a, "first_row"_a,
           array("out"))
      .def("gather_rows", &K::gather_rows, array("table"), array("ids"), "scale"_a, optional_array("residual"),
           array("out"))
      .def("scatter_rows", &K::scatter_rows, array("x"), array("ids"), "scale"_a, array("table"))
      .def("adam", &K::adam, array("weights"), array("gradient"), array("mean"), array("variance"), "scale"_a,
           "limit"_a, "rate"_a, "beta1"_a, "beta2"_a, "epsilon"_a, "decay_factor"_a)
      .def("norm", &K::norm, array("x"), array("gain"), optional_array("bias"), "center"_a, "epsilon"_a, array("out"))
      .def("norm_backward", &K::norm_backward, array("x"), array("gain"), "center"_a, "epsilon"_a, array("grad"),
           array("dx"), array("dgain"))
      .def("attention", &K::attention, array("query"), array("key"), array("value"), array("query_offsets"),
           array("key_offsets"), "heads"_a, "causal"_a, array("out"), "scale"_a = nb::none(),
           optional_array("position_bias") = nb::none())
      .def("attention_backward", &K::attention_backward, array("query"), array("key"), array("value"),
           array("query_offsets"), array("key_offsets"), "heads"_a, "causal"_a, array("grad"), array("dquery"),
           array("dkey"), array("dvalue"), "scale"_a = nb::none(), optional_array("position_bias") = nb::none(),
           optional_array("dposition_bias") = nb::none())
      .def("cached_attention", &K::cached_attention, array("query"), array("key"), array("value"), array("history"),
           "heads"_a, array("out"), "scale"_a = nb::none(), optional_array("position_bias") = nb::none())
      .def("lstm", &K::lstm, array("x"), array("mixed"), array("previous"), array("bias"), optional_array("gain"),
           array("hidden"), array("memory"))
      .def("lstm_backward", &K::lstm_backward, array("x"), array("mixed"), array("previous"), array("bias"),
           optional_array("gain"), array("dhidden"), array("dx"), array("dprevious"), array("dbias"), array("dmemory"),
           optional_array("dgain"))
      .def("gru", &K::gru, array("x"), array("mixed"), array("previous"), array("bias"), array("hidden"))
      .def("gru_backward", &K::gru_backward, array("x"), array("mixed"), array("previous"), array("bias"),
           array("dhidden"), array("dx"), array("dprevious"), array("dbias"))
      .def("rnn", &K::rnn, array("x"), array("mixed"), array("previous"), array("bias"), array("hidden"))
      .def("rnn_backward", &K::rnn_backward, array("x"), array("mixed"), array("previous"), array("bias"),
           array("dhidden"), array("dx"), array("dprevious"), array("dbias"))
      .def("additive_attention", &K::additive_attention, array("query"), array("key"), array("value"),
           array("sentences"), array("key_offsets"), array("score_weight"), optional_array("coverage"),
           optional_array("coverage_weight"), array("weights"), array("context"))
      .def("additive_attention_backward", &K::additive_attention_backward, array("query"), array("key"), array("value"),
           array("sentences"), array("key_offsets"), array("score_weight"), optional_array("coverage"),
           optional_array("coverage_weight"), array("weights"), array("dcontext"), array("dquery"), array("dkey"),
           array("dvalue"), array("dcoverage"), array("dscore_weight"), array("dcoverage_weight"))
      .def("paired_cross_entropy", &K::paired_cross_entropy, array("logits"), array("targets"), "smoothing"_a,
           "r_drop"_a, array("losses"))
      .def("cross_entropy", &K::cross_entropy, array("logits"), array("targets"), "smoothing"_a, "gradient"_a,
           array("losses"))
      .def("top_tokens", &K::top_tokens, array("logits"), array("masks"), array("mask_of_row"), array("log_probs"),
           array("tokens"), array("normalizers"));
}

}  // namespace s2s
