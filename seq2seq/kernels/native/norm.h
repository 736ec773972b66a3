// LayerNorm, and RMSNorm, which is the same without subtracting the mean. The backward pass computes a row's mean and
// deviation again, which costs less than storing them.
#pragma once

#include "vec.h"

namespace s2s {
namespace {

struct Moments {
  float mean, inverse_deviation;
};

S2S_INLINE Moments moments(const Norm& n, Size row) {
  const float* x = n.x[row];
  float mean = 0;
  if (n.center) {
    Vec total{};
    each_vector(n.x.cols, [&](Size i, auto lanes) { total += lanes.load(x + i); });
    mean = sum(total) / n.x.cols;
  }
  Vec squares{};
  each_vector(n.x.cols, [&](Size i, auto lanes) {
    const Vec centered = lanes.load(x + i, mean) - mean;
    squares += centered * centered;
  });
  return {mean, 1 / __builtin_sqrtf(sum(squares) / n.x.cols + n.epsilon)};
}

void norm(const Norm& n, const float* bias, Matrix out) {
  for (Size row = 0; row < n.x.rows; ++row) {
    const Moments m = moments(n, row);
    each_vector(n.x.cols, [&](Size i, auto lanes) {
      Vec y = (lanes.load(n.x[row] + i) - m.mean) * m.inverse_deviation * lanes.load(n.gain + i);
      if (bias) y += lanes.load(bias + i);
      lanes.store(out[row] + i, y);
    });
  }
}

void norm_backward(const Norm& n, Matrix grad, Matrix dx, float* dgain) {
  for (Size row = 0; row < n.x.rows; ++row) {
    const Moments m = moments(n, row);
    const auto unit = [&](Size i, auto lanes) { return (lanes.load(n.x[row] + i) - m.mean) * m.inverse_deviation; };
    Vec along_unit{}, along_ones{};
    each_vector(n.x.cols, [&](Size i, auto lanes) {
      const Vec g = lanes.load(grad[row] + i), u = unit(i, lanes), dunit = g * lanes.load(n.gain + i);
      along_unit += dunit * u;
      along_ones += dunit;
      lanes.store(dgain + i, lanes.load(dgain + i) + g * u);
    });
    const float radial = sum(along_unit) / n.x.cols, shift = n.center ? sum(along_ones) / n.x.cols : 0;
    each_vector(n.x.cols, [&](Size i, auto lanes) {
      const Vec dunit = lanes.load(grad[row] + i) * lanes.load(n.gain + i);
      const Vec change = (dunit - shift - unit(i, lanes) * radial) * m.inverse_deviation;
      lanes.store(dx[row] + i, lanes.load(dx[row] + i) + change);
    });
  }
}

}  // namespace
}  // namespace s2s
