// Kernels over rows of logits.
#pragma once

#include "vec.h"

namespace s2s {
namespace {

S2S_INLINE float row_max(const float* x, Size size) {
  Vec top = splat(-INF);
  each_vector(size, [&](Size i, auto lanes) { top = max(top, lanes.load(x + i, -INF)); });
  return largest(top);
}

void cross_entropy(Matrix logits, const int32_t* targets, float smoothing, bool gradient, float* losses) {
  const Size size = logits.cols;
  for (Size row = 0; row < logits.rows; ++row) {
    float* x = logits[row];
    const float top = row_max(x, size), chosen = x[targets[row]];
    Vec logit_sums{}, exp_sums{};
    each_vector(size, [&](Size i, auto lanes) {
      const Vec e = exp(lanes.load(x + i, -INF) - top);
      logit_sums += lanes.load(x + i);
      exp_sums += e;
      if (gradient) lanes.store(x + i, e);
    });
    const float total = sum(exp_sums), inverse = 1 / total, uniform = smoothing / size;
    losses[row] = top + __builtin_logf(total) - (1 - smoothing) * chosen - uniform * sum(logit_sums);
    if (!gradient) continue;
    each_vector(size, [&](Size i, auto lanes) { lanes.store(x + i, lanes.load(x + i) * inverse - uniform); });
    x[targets[row]] -= 1 - smoothing;
  }
}

void paired_cross_entropy(Matrix logits, const int32_t* targets, float smoothing, float consistency, float* losses) {
  const Size size = logits.cols;
  float* const gaps = scratch(size);
  for (Size row = 0; row < logits.rows; row += 2) {
    float *const a = logits[row], *const b = logits[row + 1];
    each_vector(size, [&](Size i, auto lanes) { lanes.store(gaps + i, lanes.load(a + i) - lanes.load(b + i)); });
    cross_entropy({a, 2, size, logits.stride}, targets + row, smoothing, true, losses + row);
    // The rows now hold their probabilities, less the smoothed target.
    const float uniform = smoothing / size, chosen = 1 - smoothing;
    a[targets[row]] += chosen, b[targets[row + 1]] += chosen;
    Vec sums_a{}, sums_b{};
    each_vector(size, [&](Size i, auto lanes) {
      const Vec gap = lanes.load(gaps + i);
      sums_a += (lanes.load(a + i) + uniform) * gap, sums_b += (lanes.load(b + i) + uniform) * gap;
    });
    const float mean_a = sum(sums_a), mean_b = sum(sums_b);
    each_vector(size, [&](Size i, auto lanes) {
      const Vec gap = lanes.load(gaps + i), p = lanes.load(a + i), q = lanes.load(b + i);
      lanes.store(a + i, p + consistency * ((p + uniform) * (gap - mean_a) + p - q));
      lanes.store(b + i, q + consistency * ((q + uniform) * (mean_b - gap) + q - p));
    });
    a[targets[row]] -= chosen, b[targets[row + 1]] -= chosen;
    losses[row] += consistency * (mean_a - mean_b);
  }
}

void top_tokens(Matrix logits, Matrix masks, const int32_t* mask_of_row, Matrix log_probs, int32_t* tokens) {
  constexpr Size RUN = 4 * LANES;  // most runs hold nothing that beats the worst token kept, and are passed over
  const Size size = logits.cols, k = log_probs.cols;
  for (Size row = 0; row < logits.rows; ++row, tokens += k) {
    const float *x = logits[row], *mask = masks[mask_of_row[row]];
    float* best = log_probs[row];  // in falling order
    for (Size rank = 0; rank < k; ++rank) best[rank] = -INF, tokens[rank] = 0;
    const float top = row_max(x, size);
    Vec exp_sums{};
    for (Size start = 0; start < size; start += RUN) {
      const Size count = min(RUN, size - start);
      Vec run_top = splat(-INF);
      each_vector(count, [&](Size i, auto lanes) {
        const Vec v = lanes.load(x + start + i, -INF);
        exp_sums += exp(v - top);
        run_top = max(run_top, v);
      });
      if (largest(run_top) <= best[k - 1]) continue;
      for (Size token = start; token < start + count; ++token) {
        const float value = x[token] + mask[token];
        if (!(value > best[k - 1])) continue;
        Size rank = k - 1;
        for (; rank > 0 && value > best[rank - 1]; --rank) best[rank] = best[rank - 1], tokens[rank] = tokens[rank - 1];
        best[rank] = value, tokens[rank] = static_cast<int32_t>(token);
      }
    }
    const float normalizer = top + __builtin_logf(sum(exp_sums));
    for (Size rank = 0; rank < k; ++rank) best[rank] -= normalizer;
  }
}

}  // namespace
}  // namespace s2s
