// Kernels that make one pass over their arrays.
#pragma once

#include "vec.h"

namespace s2s {
namespace {

// Calls body(row, col, lanes) over a matrix of this shape.
template <class Body>
S2S_INLINE void each_vector(Matrix shape, Body body) {
  for (Size row = 0; row < shape.rows; ++row)
    each_vector(shape.cols, [&](Size col, auto lanes) { body(row, col, lanes); });
}

void add_scaled(const float* x, float scale, float* total, Size size) {
  each_vector(size, [&](Size i, auto lanes) {
    lanes.store(total + i, lanes.load(total + i) + lanes.load(x + i) * scale);
  });
}

void add_column_sums(Matrix x, float* total) {
  for (Size row = 0; row < x.rows; ++row) add_scaled(x[row], 1, total, x.cols);
}

double squared_norm(const float* x, Size size) {
  constexpr Size RUN = 1024;  // short enough for float32 to sum well
  double total = 0;
  for (Size start = 0; start < size; start += RUN) {
    Vec squares{};
    each_vector(min(RUN, size - start), [&](Size i, auto lanes) {
      const Vec v = lanes.load(x + start + i);
      squares += v * v;
    });
    total += sum(squares);
  }
  return total;
}

void multiply(Matrix x, Matrix factors, Matrix out) {
  each_vector(x, [&](Size row, Size col, auto lanes) {
    lanes.store(out[row] + col, lanes.load(x[row] + col) * lanes.load(factors[row] + col));
  });
}

void relu_backward(Matrix y, Matrix grad) {
  each_vector(y, [&](Size row, Size col, auto lanes) {
    lanes.store(grad[row] + col, lanes.load(y[row] + col) > 0 ? lanes.load(grad[row] + col) : Vec{});
  });
}

S2S_INLINE Vec swish_gate(Vec x, float slope, float cubic) { return sigmoid(x * (slope + cubic * x * x)); }

void swish(Matrix x, float slope, float cubic, Matrix out) {
  each_vector(x, [&](Size row, Size col, auto lanes) {
    const Vec v = lanes.load(x[row] + col);
    lanes.store(out[row] + col, v * swish_gate(v, slope, cubic));
  });
}

void swish_backward(Matrix x, float slope, float cubic, Matrix grad) {
  each_vector(x, [&](Size row, Size col, auto lanes) {
    const Vec v = lanes.load(x[row] + col), gate = swish_gate(v, slope, cubic);
    const Vec derivative = gate + v * gate * (1.0f - gate) * (slope + 3 * cubic * v * v);
    lanes.store(grad[row] + col, lanes.load(grad[row] + col) * derivative);
  });
}

// Returns the integral of the standard normal density up to x, and sets `density` to the density at x.
S2S_INLINE Vec normal_integral(Vec x, Vec& density) {
  density = exp(-0.5f * x * x) * 0.39894228f;
  const Vec t = 1.0f / (1.0f + 0.2316419f * max(x, -x));
  const Vec series = 0.31938153f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f)));
  const Vec tail = density * t * series;
  return x > 0 ? 1.0f - tail : tail;
}

void exact_gelu(Matrix x, Matrix out) {
  each_vector(x, [&](Size row, Size col, auto lanes) {
    Vec v = lanes.load(x[row] + col), density;
    lanes.store(out[row] + col, v * normal_integral(v, density));
  });
}

void exact_gelu_backward(Matrix x, Matrix grad) {
  each_vector(x, [&](Size row, Size col, auto lanes) {
    Vec v = lanes.load(x[row] + col), density;
    const Vec integral = normal_integral(v, density);
    lanes.store(grad[row] + col, lanes.load(grad[row] + col) * (integral + v * density));
  });
}

void rotate(Matrix x, Matrix sinusoids, const int32_t* positions, float sign) {
  const Size half = sinusoids.cols / 2;
  for (Size row = 0; row < x.rows; ++row) {
    const float* const angles = sinusoids[positions[row]];
    for (float* head = x[row]; head < x[row] + x.cols; head += 2 * half) {
      each_vector(half, [&](Size i, auto lanes) {
        const Vec sine = sign * lanes.load(angles + i), cosine = lanes.load(angles + half + i);
        const Vec a = lanes.load(head + i), b = lanes.load(head + half + i);
        lanes.store(head + i, a * cosine - b * sine);
        lanes.store(head + half + i, b * cosine + a * sine);
      });
    }
  }
}

void dropout(Matrix x, Matrix residual, double rate, uint32_t key, uint64_t first_row, Matrix out) {
  if (rate == 0)
    return each_vector(x, [&](Size row, Size col, auto lanes) {
      const Vec y = lanes.load(x[row] + col);
      lanes.store(out[row] + col, residual.data ? y + lanes.load(residual[row] + col) : y);
    });
  const uint32_t threshold = static_cast<uint32_t>(rate * 4294967296.0);
  const float scale = static_cast<float>(1 / (1 - rate));
  const BitVec lane = (BitVec)lane_numbers();
  each_vector(x, [&](Size row, Size col, auto lanes) {
    BitVec hash = (lane + static_cast<uint32_t>((first_row + row) * x.cols + col)) * 0x9E3779B1u + key;
    hash = (hash ^ (hash >> 16)) * 0x85EBCA6Bu;
    hash = (hash ^ (hash >> 13)) * 0xC2B2AE35u;
    Vec y = lanes.load(x[row] + col) * (hash >= threshold ? splat(scale) : Vec{});
    if (residual.data) y += lanes.load(residual[row] + col);
    lanes.store(out[row] + col, y);
  });
}

void gather_rows(Matrix table, const int32_t* ids, float scale, Matrix residual, Matrix out) {
  each_vector(out, [&](Size row, Size col, auto lanes) {
    Vec y = lanes.load(table[ids[row]] + col) * scale;
    if (residual.data) y += lanes.load(residual[row] + col);
    lanes.store(out[row] + col, y);
  });
}

void scatter_rows(Matrix x, const int32_t* ids, float scale, Matrix table) {
  for (Size row = 0; row < x.rows; ++row) add_scaled(x[row], scale, table[ids[row]], x.cols);
}

void scale(float factor, float* x, Size size) {
  each_vector(size, [&](Size i, auto lanes) { lanes.store(x + i, lanes.load(x + i) * factor); });
}

// Adds the scaled and clipped gradient to the momentum, and replaces it by the direction that Muon takes.
void nesterov(float* gradient, float* momentum, Size size, float scale, float limit, float beta) {
  each_vector(size, [&](Size i, auto lanes) {
    const Vec g = min(max(lanes.load(gradient + i) * scale, splat(-limit)), splat(limit));
    const Vec m = lanes.load(momentum + i) * beta + g;
    lanes.store(momentum + i, m), lanes.store(gradient + i, m * beta + g);
  });
}

// This is a plain loop, since the portable vector types have no square root and compilers vectorise it well.
void adam(float* __restrict weights, const float* __restrict gradient, float* __restrict mean,
          float* __restrict variance, Size size, AdamStep step) {
  for (Size i = 0; i < size; ++i) {
    const float g = min(max(gradient[i] * step.scale, -step.limit), step.limit);
    mean[i] = step.beta1 * mean[i] + (1 - step.beta1) * g;
    variance[i] = step.beta2 * variance[i] + (1 - step.beta2) * g * g;
    weights[i] = step.decay_factor * weights[i] - step.rate * mean[i] / (__builtin_sqrtf(variance[i]) + step.epsilon);
  }
}

}  // namespace
}  // namespace s2s
