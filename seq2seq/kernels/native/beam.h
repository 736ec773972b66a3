// Beam search without constraints, over a recorded model. search/beam.py defines it, and the names here are its names.
#pragma once

#include "decoding.h"
#include "shortlist.h"

namespace s2s {

struct Beam {
  Size width;
  double length_penalty;
  Size no_repeat_ngram;  // 0 allows any repeat
  Size patience;
};

// What differs between the sentences of a batch.
struct SentenceLimits {
  int32_t max_length, min_length, mask_offset, nbest;
};

struct LogitsMask {
  In masks;                   // [8, vocab]
  Dense<const bool> visible;  // [vocab]
  int32_t end;
};

struct Hypothesis {
  double score, log_prob;
  std::vector<int32_t> tokens;
};

class BeamSearch {
 public:
  // The shortlist is optional.
  BeamSearch(Decoding& decoding, const LogitsMask& mask, const Beam& beam, const std::vector<SentenceLimits>& limits,
             ShortlistedBatch* shortlist);

  bool is_done() const { return live_.empty(); }
  // Takes one step. Throws std::domain_error if the logits are not finite.
  void advance();
  // Returns the best finished hypotheses of a sentence, best first.
  std::vector<Hypothesis> results(Size sentence);

 private:
  // The hypotheses form a tree, in which each node adds one token to its parent. An empty hypothesis has the node -1.
  struct Node {
    int32_t parent, token;
  };
  struct Row {
    double log_prob;
    int32_t node;
    bool blank;
  };
  struct Candidate {
    double log_prob;
    int32_t row, rank;  // its place in `extensions_`
  };
  struct Finished {
    double score, log_prob;
    int32_t node;
  };
  struct Sentence {
    SentenceLimits limits;
    std::vector<Finished> finished;
    double best_score;
  };

  void find_extensions(In output);
  Size find_repeating_tokens();
  bool extend(Size sentence, Size first_row, Size rows);
  std::vector<int32_t> tokens_of(int32_t node) const;

  Decoding& decoding_;
  const LogitsMask mask_;
  ShortlistedBatch* const shortlist_;
  const Beam beam_;
  std::vector<Sentence> sentences_;
  std::vector<Size> live_;  // the sentences that are not done yet, each with equally many rows
  std::vector<Node> nodes_;
  std::vector<Row> rows_, next_rows_;
  std::vector<int32_t> parents_, tokens_;  // [next rows]
  Size length_ = 0;                        // of each row's hypothesis
  double length_factor_ = 1;

  // The space that a step works in.
  TopTokens extensions_;
  std::vector<int32_t> mask_of_row_;
  std::vector<std::vector<int32_t>> banned_;  // [rows]
  std::vector<Candidate> candidates_;
};

}  // namespace s2s
