#include "beam.h"

#include <numeric>

namespace s2s {
namespace {

constexpr double IMPOSSIBLE = -HUGE_VAL;
enum Mask { ANY, NOT_EOS, ONLY_VISIBLE, ONLY_EOS };

template <class T>
Size count(const std::vector<T>& items) { return static_cast<Size>(items.size()); }

}  // namespace

BeamSearch::BeamSearch(Decoding& decoding, const LogitsMask& mask, const Beam& beam,
                       const std::vector<SentenceLimits>& limits, ShortlistedBatch* shortlist)
    : decoding_(decoding), mask_(mask), shortlist_(shortlist), beam_(beam), live_(limits.size()),
      rows_(limits.size(), Row{0, -1, true}) {
  require(beam.width > 0 && beam.width <= 1 << 20 && beam.no_repeat_ngram >= 0, "the beam's settings are out of range");
  require(count(limits) == decoding.hypotheses(), "the limits do not suit the batch");
  std::iota(live_.begin(), live_.end(), 0);
  for (const SentenceLimits& one : limits) {
    require(one.max_length >= 0 && one.nbest >= 0 && one.mask_offset >= 0 && one.mask_offset < length(mask.masks),
            "a sentence's limits are out of range");
    sentences_.push_back({one, {}, IMPOSSIBLE});
  }
}

void BeamSearch::advance() {
  require(!is_done() && count(rows_) == decoding_.hypotheses(), "the search has no step to take");
  find_extensions(decoding_.step(length_ ? tokens_.data() : nullptr));
  length_factor_ = std::pow(length_ + 1, beam_.length_penalty);
  next_rows_.clear(), parents_.clear(), tokens_.clear();
  const Size rows_each = count(rows_) / count(live_);
  Size still_live = 0;
  for (Size i = 0; i < count(live_); ++i)
    if (extend(live_[i], i * rows_each, rows_each)) live_[still_live++] = live_[i];
  live_.resize(still_live);
  rows_.swap(next_rows_), ++length_;
  decoding_.select(parents_.data(), count(parents_));
}

// Finds the next tokens of each row that could enter the beam.
void BeamSearch::find_extensions(In output) {
  const Size rows = count(rows_), rows_each = rows / count(live_);
  mask_of_row_.resize(rows);
  for (Size row = 0; row < rows; ++row) {
    const SentenceLimits& limits = sentences_[live_[row / rows_each]].limits;
    const Size remaining = limits.max_length - length_;
    const bool too_short = rows_[row].blank || length_ < limits.min_length;
    const Mask mask = remaining == 0 ? ONLY_EOS : !too_short ? ANY : remaining == 1 ? ONLY_VISIBLE : NOT_EOS;
    mask_of_row_[row] = mask + limits.mask_offset;
  }
  const Size most_banned = find_repeating_tokens();
  // One of a row's extensions may be EOS, so a beam needs a spare. Greedy search stops at EOS and needs none.
  const Size k = beam_.width + (beam_.width > 1) + most_banned;
  extensions_.resize(rows, k);
  if (shortlist_) shortlist_->top_tokens(output, decoding_.offsets(), mask_.masks, mask_of_row_, extensions_);
  else extensions_.find(decoding_.frame.kernels, output, mask_.masks, mask_of_row_);
  for (Size row = 0; row < rows; ++row) {
    if (!std::isfinite(extensions_.normalizers[row])) throw std::domain_error("the model's output is not finite");
    for (Size i = row * k; i < (row + 1) * k; ++i) {
      const int32_t token = extensions_.tokens[i];
      require(token >= 0 && token < length(mask_.visible), "a token is not in the vocabulary");
      if (most_banned && std::count(banned_[row].begin(), banned_[row].end(), token))
        extensions_.log_probs[i] = -HUGE_VALF;
    }
  }
}

// Lists for each row the tokens that would complete an n-gram which it already has. Returns the longest list's length.
Size BeamSearch::find_repeating_tokens() {
  const Size n = beam_.no_repeat_ngram;
  if (n == 0 || length_ < n) return 0;
  Size most = 0;
  banned_.assign(rows_.size(), {});
  for (Size row = 0; row < count(rows_); ++row) {
    const std::vector<int32_t> tokens = tokens_of(rows_[row].node);
    for (auto last = tokens.begin() + n - 1; last != tokens.end(); ++last)
      if (std::equal(last - (n - 1), last, tokens.end() - (n - 1))) banned_[row].push_back(*last);
    most = std::max(most, count(banned_[row]));
  }
  return most;
}

// Records the sentence's hypotheses that end, and adds its next beam to the next rows. Returns whether it goes on.
bool BeamSearch::extend(Size index, Size first_row, Size rows) {
  Sentence& sentence = sentences_[index];
  const Size k = extensions_.count;
  candidates_.clear();
  for (Size row = first_row; row < first_row + rows; ++row)
    for (Size rank = 0; rank < k; ++rank)
      candidates_.push_back({rows_[row].log_prob + extensions_.log_probs[row * k + rank], static_cast<int32_t>(row),
                             static_cast<int32_t>(rank)});
  // Twice the beam's width are enough, because up to half of them may be EOS.
  const Size best = std::min(2 * beam_.width, count(candidates_));
  std::partial_sort(candidates_.begin(), candidates_.begin() + best, candidates_.end(), [](auto a, auto b) {
    return a.log_prob != b.log_prob ? a.log_prob > b.log_prob : std::pair(a.row, a.rank) < std::pair(b.row, b.rank);
  });
  const auto token_of = [&](const Candidate& one) { return extensions_.tokens[one.row * k + one.rank]; };

  Size kept = 0;
  for (Size place = 0; place < best; ++place) {
    const Candidate one = candidates_[place];
    if (token_of(one) != mask_.end || one.log_prob == IMPOSSIBLE) {
      candidates_[kept++] = one;
    } else if (place < beam_.width) {  // EOS counts only if it ranks within the beam.
      sentence.finished.push_back({one.log_prob / length_factor_, one.log_prob, rows_[one.row].node});
      sentence.best_score = std::max(sentence.best_score, sentence.finished.back().score);
    }
  }
  // It stops when enough have finished, and no live hypothesis would win even if it could end now at no cost.
  const double to_beat = count(sentence.finished) < beam_.patience ? IMPOSSIBLE : sentence.best_score;
  if (kept == 0 || !(candidates_[0].log_prob / length_factor_ > to_beat)) return false;

  require(kept >= beam_.width && count(nodes_) + beam_.width <= INT32_MAX, "the beam cannot be filled");
  for (Size place = 0; place < beam_.width; ++place) {
    const Candidate& one = candidates_[place];
    const Row& parent = rows_[one.row];
    const int32_t token = token_of(one), node = static_cast<int32_t>(nodes_.size());
    nodes_.push_back({parent.node, token});
    next_rows_.push_back({one.log_prob, node, parent.blank && !mask_.visible.data[token]});
    parents_.push_back(one.row), tokens_.push_back(token);
  }
  return true;
}

std::vector<int32_t> BeamSearch::tokens_of(int32_t node) const {
  std::vector<int32_t> tokens;
  tokens.reserve(length_);
  for (; node >= 0; node = nodes_[node].parent) tokens.push_back(nodes_[node].token);
  std::reverse(tokens.begin(), tokens.end());
  return tokens;
}

std::vector<Hypothesis> BeamSearch::results(Size index) {
  std::vector<Finished>& finished = sentences_.at(index).finished;
  std::stable_sort(finished.begin(), finished.end(), [](auto a, auto b) { return a.score > b.score; });
  std::vector<Hypothesis> best;
  for (Size rank = 0; rank < std::min<Size>(sentences_[index].limits.nbest, count(finished)); ++rank)
    best.push_back({finished[rank].score, finished[rank].log_prob, tokens_of(finished[rank].node)});
  return best;
}

}  // namespace s2s
