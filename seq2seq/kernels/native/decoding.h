// A recorded model that is decoding a batch. It has the two methods of `Decoding` in search/decoding.py.
#pragma once

#include "program.h"

namespace s2s {

// The program of a step finds its inputs in the first slots of its frame, and leaves its result in the next.
enum StepSlot {
  HYPOTHESES,  // their number
  PARENTS,     // [hypotheses]: the hypothesis of the step before that each one extends
  TOKENS,      // [hypotheses]: the newest token of each
  POSITIONS,   // [hypotheses]: the position of that token
  SENTENCES,   // [hypotheses]: the source sentence of each, in rising order
  OFFSETS,     // [sentences + 1]: the first hypothesis of each sentence
  HISTORY,     // [hypotheses, steps]: each one's rows of the caches of keys and values, this step's included
  LOGITS,      // [hypotheses, vocabulary], or the decoder's states if the search has a shortlist
};
constexpr const char* STEP_SLOTS[] = {"hypotheses", "parents", "tokens",  "positions",
                                      "sentences",  "offsets", "history", "logits"};

class Decoding {
 public:
  // The frame holds what the model has computed of the sources. There is one empty hypothesis for each at first.
  Decoding(Frame& frame, const Program& step, Size sentences, int32_t start_token);
  ~Decoding();
  Decoding(const Decoding&) = delete;

  // Appends a token to each hypothesis, or with null the start token, and returns the logits of the next.
  In step(const int32_t* tokens);
  // Keeps only these hypotheses, in this order.
  void select(const int32_t* hypotheses, Size count);

  Size hypotheses() const { return static_cast<Size>(parents_.size()); }
  // Returns the first row of each sentence in the last step.
  Ids offsets() const { return {offsets_.data(), {static_cast<Size>(offsets_.size())}, {1}}; }

  Frame& frame;

 private:
  const Program& step_;
  const int32_t start_token_;
  Size position_ = 0, cached_rows_ = 0;
  // `parents_` leads to the rows of the last step, which the frame, `sentences_` and `history_` still have.
  std::vector<int32_t> parents_, sentences_, history_, tokens_, positions_, offsets_, spare_;
};

}  // namespace s2s
