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
  const Size size = n.x.cols;
  const float mean = n.center ? sum_along(size, [&](Size i, auto lanes) { return lanes.load(x + i); }) / size : 0;
  const float squares = sum_along(size, [&](Size i, auto lanes) {
    const Vec centered = lanes.load(x + i, mean) - mean;
    return centered * centered;
  });
  return {mean, 1 / __builtin_sqrtf(squares / size + n.epsilon)};
}

// Calls body(row, moments) for each row. The moments of several rows come first, so that their waits overlap.
template <class Body>
S2S_INLINE void each_row(const Norm& n, Body body) {
  constexpr Size TOGETHER = 8;
  for (Size top = 0; top < n.x.rows; top += TOGETHER) {
    Moments found[TOGETHER];
    const Size rows = min(TOGETHER, n.x.rows - top);
    for (Size i = 0; i < rows; ++i) found[i] = moments(n, top + i);
    for (Size i = 0; i < rows; ++i) body(top + i, found[i]);
  }
}

void norm(const Norm& n, const float* bias, Matrix out) {
  each_row(n, [&](Size row, Moments m) {
    const float *const x = n.x[row], *const gain = n.gain, *const shift = bias;
    float* const y = out[row];
    each_vector(n.x.cols, [=](Size i, auto lanes) {
      const Vec scaled = (lanes.load(x + i) - m.mean) * m.inverse_deviation * lanes.load(gain + i);
      lanes.store(y + i, shift ? scaled + lanes.load(shift + i) : scaled);
    });
  });
}

void norm_backward(const Norm& n, Matrix grad, Matrix dx, float* dgain) {
  each_row(n, [&](Size row, Moments m) {
    const float *const x = n.x[row], *const gain = n.gain, *const dy = grad[row];
    float* const to = dx[row];
    const auto unit = [=](Size i, auto lanes) { return (lanes.load(x + i) - m.mean) * m.inverse_deviation; };
    Vec along_ones{};
    const float along_unit = sum_along(n.x.cols, [=, &along_ones](Size i, auto lanes) {
      const Vec g = lanes.load(dy + i), u = unit(i, lanes), dunit = g * lanes.load(gain + i);
      along_ones += dunit;
      lanes.store(dgain + i, lanes.load(dgain + i) + g * u);
      return dunit * u;
    });
    const float radial = along_unit / n.x.cols, shift = n.center ? sum(along_ones) / n.x.cols : 0;
    each_vector(n.x.cols, [=](Size i, auto lanes) {
      const Vec dunit = lanes.load(dy + i) * lanes.load(gain + i);
      lanes.store(to + i, lanes.load(to + i) + (dunit - shift - unit(i, lanes) * radial) * m.inverse_deviation);
    });
  });
}

}  // namespace
}  // namespace s2s
