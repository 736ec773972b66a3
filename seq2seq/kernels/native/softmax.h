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

void paired_cross_entropy(Matrix logits, const int32_t* targets, float smoothing, float r_drop, float* losses) {
  const Size size = logits.cols;
  float* const log_ratios = scratch(size);  // log(p / q), up to a constant that cancels out
  for (Size row = 0; row < logits.rows; row += 2) {
    float *const a = logits[row], *const b = logits[row + 1];
    each_vector(size, [&](Size i, auto lanes) { lanes.store(log_ratios + i, lanes.load(a + i) - lanes.load(b + i)); });
    cross_entropy({a, 2, size, logits.stride}, targets + row, smoothing, true, losses + row);
    // The rows now hold their probabilities minus the smoothed target.
    const float uniform = smoothing / size, chosen = 1 - smoothing;
    a[targets[row]] += chosen, b[targets[row + 1]] += chosen;
    Vec sums_a{}, sums_b{};
    each_vector(size, [&](Size i, auto lanes) {
      const Vec log_ratio = lanes.load(log_ratios + i);
      sums_a += (lanes.load(a + i) + uniform) * log_ratio, sums_b += (lanes.load(b + i) + uniform) * log_ratio;
    });
    const float mean_a = sum(sums_a), mean_b = sum(sums_b);
    each_vector(size, [&](Size i, auto lanes) {
      const Vec log_ratio = lanes.load(log_ratios + i), p = lanes.load(a + i), q = lanes.load(b + i);
      lanes.store(a + i, p + r_drop * ((p + uniform) * (log_ratio - mean_a) + p - q));
      lanes.store(b + i, q + r_drop * ((q + uniform) * (mean_b - log_ratio) + q - p));
    });
    a[targets[row]] -= chosen, b[targets[row + 1]] -= chosen;
    losses[row] += r_drop * (mean_a - mean_b);
  }
}

void add_softmax(Matrix logits, Matrix total) {
  float* const exps = scratch(logits.cols);
  for (Size row = 0; row < logits.rows; ++row) {
    const float top = row_max(logits[row], logits.cols);
    Vec sums{};
    each_vector(logits.cols, [&](Size i, auto lanes) {
      const Vec e = exp(lanes.load(logits[row] + i, -INF) - top);
      lanes.store(exps + i, e), sums += e;
    });
    const float inverse = 1 / sum(sums);
    each_vector(logits.cols, [&](Size i, auto lanes) {
      lanes.store(total[row] + i, lanes.load(total[row] + i) + lanes.load(exps + i) * inverse);
    });
  }
}

// Takes each positive, normal x apart as 2^n m with m near 1, and sums the series of log(m) = 2 artanh(s). NaN stays.
void log(Matrix x) {
  for (Size row = 0; row < x.rows; ++row) {
    each_vector(x.cols, [&](Size i, auto lanes) {
      const Vec v = lanes.load(x[row] + i, 1);
      const IntVec n = (IntVec)((BitVec)v - 0x3F3504F3u) >> 23;  // These are the bits of sqrt(1/2).
      const Vec m = (Vec)((BitVec)v - ((BitVec)n << 23)), s = (m - 1.0f) / (m + 1.0f), square = s * s;
      const Vec series = s * (2.0f + square * (2.0f / 3 + square * (2.0f / 5 + square * (2.0f / 7))));
      lanes.store(x[row] + i, convert<Vec>(n) * 0.69314718f + series + v * 0.0f);
    });
  }
}

// Returns e^x for x <= 0, accurate to 5 parts in a million and never quite 0. That is enough for the normalizer, which
// shifts all of a row's scores alike.
S2S_INLINE Vec rough_exp(Vec x) {
  constexpr float ROUNDER = 12582912.0f + 127;  // see exp
  const Vec twos = max(x * 1.44269504f, splat(-126.0f)), shifted = twos + ROUNDER, r = twos - (shifted - ROUNDER);
  const Vec series = 1.0f + r * (0.69312421f + r * (0.24022349f + r * (0.05590642f + r * 0.00966637f)));
  return series * (Vec)((BitVec)shifted << 23);
}

// A row is cut into runs of 8 vectors. The first pass finds the largest allowed logit of each run and of each lane, and
// from the latter a floor that at least k tokens reach. The second pass skips the runs below that floor, so only a few
// have to be searched token by token.
void top_tokens(Matrix logits, Matrix masks, const int32_t* mask_of_row, Matrix log_probs, int32_t* tokens,
                float* normalizers) {
  constexpr Size RUN = 8 * LANES;
  const Size size = logits.cols, k = log_probs.cols, runs = (size + RUN - 1) / RUN;
  float* const run_tops = scratch(runs);
  for (Size row = 0; row < logits.rows; ++row, tokens += k) {
    const float *x = logits[row], *mask = masks[mask_of_row[row]];
    Vec tops = splat(-INF), allowed_tops = tops;
    for (Size run = 0; run < runs; ++run) {
      Vec allowed = splat(-INF);
      each_vector(min(RUN, size - run * RUN), [&](Size i, auto lanes) {
        const Vec v = lanes.load(x + run * RUN + i, -INF);
        tops = max(tops, v), allowed = max(allowed, v + lanes.load(mask + run * RUN + i));
      });
      run_tops[run] = largest(allowed), allowed_tops = max(allowed_tops, allowed);
    }
    float floor = -INF;
    for (Size rank = 0; rank < k; ++rank) {
      floor = largest(allowed_tops);
      allowed_tops = allowed_tops == floor ? splat(-INF) : allowed_tops;
    }

    float* const best = log_probs[row];  // in falling order
    for (Size rank = 0; rank < k; ++rank) best[rank] = -INF, tokens[rank] = 0;
    for (Size run = 0; run < runs; ++run) {
      if (run_tops[run] < floor || run_tops[run] <= best[k - 1]) continue;
      each_vector(min(RUN, size - run * RUN), [&](Size i, auto lanes) {
        const Size first = run * RUN + i;
        const Vec values = lanes.load(x + first, -INF) + lanes.load(mask + first);
        for (uint32_t found = lanes_at_least(values, floor); found; found &= found - 1) {
          const Size token = first + __builtin_ctz(found);
          const float value = values[token - first];
          if (!(value > best[k - 1])) continue;
          Size rank = k - 1;
          for (; rank > 0 && value > best[rank - 1]; --rank)
            best[rank] = best[rank - 1], tokens[rank] = tokens[rank - 1];
          best[rank] = value, tokens[rank] = static_cast<int32_t>(token);
        }
      });
    }

    const float top = largest(tops);
    Vec exp_sums{};
    each_vector(size, [&](Size i, auto lanes) { exp_sums += rough_exp(lanes.load(x + i, -INF) - top); });
    normalizers[row] = top + __builtin_logf(sum(exp_sums));
    for (Size rank = 0; rank < k; ++rank) best[rank] -= normalizers[row];
  }
}

}  // namespace
}  // namespace s2s
