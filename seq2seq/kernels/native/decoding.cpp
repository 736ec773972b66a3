#include "decoding.h"

#include <numeric>

namespace s2s {
namespace {

AnyArray ids(std::vector<int32_t>& values, Size rows = 1, int dimensions = 1) {
  const Size cols = static_cast<Size>(values.size()) / rows;
  return {values.data(), {rows, cols}, {cols, 1}, dimensions, true, false};
}

}  // namespace

Decoding::Decoding(Frame& frame, const Program& step, Size sentences, int32_t start_token)
    : frame(frame), step_(step), start_token_(start_token), parents_(checked_size(sentences, 1)),
      offsets_(sentences + 1) {
  frame.get({{}, LOGITS});  // This refuses a frame that is too small.
  std::iota(parents_.begin(), parents_.end(), 0);
  sentences_ = parents_;
}

Decoding::~Decoding() {
  for (Size slot = 0; slot < LOGITS; ++slot) frame.set(slot, {});  // They point into this object.
}

In Decoding::step(const int32_t* tokens) {
  const Size rows = hypotheses(), steps = position_ + 1;
  require(rows > 0 && cached_rows_ + rows <= INT32_MAX, "there are no hypotheses, or too many");

  spare_.resize(rows);
  for (Size row = 0; row < rows; ++row) spare_[row] = sentences_[parents_[row]];
  require(std::is_sorted(spare_.begin(), spare_.end()), "the sentences must stay in their order");
  sentences_.swap(spare_);
  std::fill(offsets_.begin(), offsets_.end(), 0);
  for (int32_t sentence : sentences_) ++offsets_[sentence + 1];
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());

  spare_.resize(checked_size(rows, steps));
  for (Size row = 0; row < rows; ++row) {
    std::copy_n(history_.begin() + parents_[row] * position_, position_, spare_.begin() + row * steps);
    spare_[row * steps + position_] = static_cast<int32_t>(cached_rows_ + row);
  }
  history_.swap(spare_);

  if (tokens) tokens_.assign(tokens, tokens + rows);
  else tokens_.assign(rows, start_token_);
  positions_.assign(rows, static_cast<int32_t>(position_));
  position_ = steps, cached_rows_ += rows;
  spare_ = parents_;
  std::iota(parents_.begin(), parents_.end(), 0);

  frame.set(HYPOTHESES, int64_t{rows});
  frame.set(PARENTS, ids(spare_));
  frame.set(TOKENS, ids(tokens_));
  frame.set(POSITIONS, ids(positions_));
  frame.set(SENTENCES, ids(sentences_));
  frame.set(OFFSETS, ids(offsets_));
  frame.set(HISTORY, ids(history_, rows, 2));
  frame.run(step_);
  return Parameter<In>::of(frame.get({{}, LOGITS}));
}

void Decoding::select(const int32_t* chosen, Size count) {
  std::vector<int32_t> parents(count);
  for (Size row = 0; row < count; ++row) parents[row] = parents_.at(chosen[row]);
  parents_.swap(parents);
}

}  // namespace s2s
