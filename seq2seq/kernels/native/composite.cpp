// The kernels that are made of other kernels. reference/composite.py defines them.
#include "checked.h"

namespace s2s {
namespace {

constexpr double TINY = 1e-30;
constexpr float POLYNOMIALS[3][3] = {{8.0172f, -22.941f, 16.6113f}, {3.6119f, -2.6521f, 0.5123f},
                                     {2.661f, -1.9451f, 0.4357f}};

template <class Array>
Array rows_of(const Array& array, Size start, Size count) {
  Array part = array;
  part.data += start * array.strides[0], part.shape[0] = count;
  return part;
}

template <class Array>
In input(const Array& m) { return {m.data, {m.shape[0], m.shape[1]}, {m.strides[0], m.strides[1]}}; }

template <class Array>
In transposed(const Array& m) { return {m.data, {m.shape[1], m.shape[0]}, {m.strides[1], m.strides[0]}}; }

Out dense(float* data, Size rows, Size cols) { return {data, {rows, cols}, {cols, 1}}; }

}  // namespace

void Kernels::output_layer_gradients(In x, In weight, std::optional<InVector> bias, Ids targets, float smoothing,
                                     float r_drop, Size most_rows, OutVector losses, std::optional<Out> dx,
                                     std::optional<Out> dweight, std::optional<OutVector> dbias) const {
  const Size rows = length(x), classes = length(weight);
  require(most_rows > 0 && length(targets) == rows && length(losses) == rows && (!dx || length(*dx) == rows),
          "the arrays do not have one row for each target");
  const Size blocks = rows ? (rows - 1) / most_rows + 1 : 1, height = 2 * ((rows + 2 * blocks - 1) / (2 * blocks));
  const Buffer space(checked_size(std::min(height, rows), classes));
  // Transposing the weight is the dearer packing, so several blocks share it.
  const std::unique_ptr<Packed> packed(blocks > 1 ? pack(transposed(weight), false) : nullptr);
  if (dbias) fill(0, *dbias);
  for (Size top = 0; top == 0 || top < rows; top += std::max<Size>(height, 1)) {
    const Size count = std::min(height, rows - top);
    const In block = rows_of(x, top, count);
    const Out logits = dense(space.data(), count, classes);
    if (packed) matmul_packed(block, *packed, logits, false, bias, false);
    else matmul(block, transposed(weight), logits, false, bias, false);
    const Ids wanted{targets.data + top, {count}, {1}};
    const OutVector found{losses.data + top, {count}, {1}};
    if (r_drop != 0) paired_cross_entropy(logits, wanted, smoothing, r_drop, found);
    else cross_entropy(logits, wanted, smoothing, true, found);
    if (dx) matmul(input(logits), weight, rows_of(*dx, top, count), false, {}, false);
    if (dweight) matmul(transposed(logits), block, *dweight, top > 0, {}, false);
    if (dbias) add_column_sums(input(logits), *dbias);
  }
}

void Kernels::muon(Dense<float, 2> weights, Dense<float, 2> gradient, Dense<float, 2> momentum, float scale,
                   float limit, float beta, float step_size, float decay_factor) const {
  const Size rows = length(weights), cols = length(weights, 1), count = rows * cols, size = std::min(rows, cols);
  float *const w = data(weights), *const x = matrix(gradient, rows, cols).data;
  const auto multiply_by = t->scale;
  t->nesterov(x, matrix(momentum, rows, cols).data, count, scale, limit, beta);
  if (decay_factor != 1) multiply_by(decay_factor, w, count);

  const Size square = size * size;
  const Buffer space(checked_size(4, square));
  float *gram = space.data(), *factor = gram + square, *composed = factor + square, *spare = composed + square;
  const auto as_input = [&](float* values) { return input(dense(values, size, size)); };
  const auto multiply = [&](float* a, float* b, float* out) {
    matmul(as_input(a), as_input(b), dense(out, size, size), false, {}, false);
  };

  multiply_by(1 / std::sqrt(t->squared_norm(x, count) + TINY), x, count);
  const In direction = input(dense(x, rows, cols));
  const bool is_tall = rows > cols;
  matmul(is_tall ? transposed(direction) : direction, is_tall ? direction : transposed(direction),
         dense(gram, size, size), false, {}, false);
  const double eigenvalue_bound = std::sqrt(t->squared_norm(gram, square) + TINY);
  multiply_by(1 / eigenvalue_bound, gram, square);

  for (int step = 0; step < 3; ++step) {
    const auto [linear, cubic, quintic] = POLYNOMIALS[step];
    multiply(gram, gram, factor);
    multiply_by(quintic, factor, square);
    t->add_scaled(gram, cubic, factor, square);
    for (Size i = 0; i < square; i += size + 1) factor[i] += linear;
    if (step < 2) multiply(factor, gram, spare), multiply(spare, factor, gram);
    if (step == 0) std::swap(composed, factor);
    else multiply(factor, composed, spare), std::swap(composed, spare);
  }

  multiply_by(-step_size / std::sqrt(eigenvalue_bound), composed, square);
  matmul(is_tall ? direction : as_input(composed), is_tall ? as_input(composed) : direction, dense(w, rows, cols), true,
         {}, false);
}

}  // namespace s2s
