# Multi30k as the literature has it: lower-cased and tokenised. `s2s fetch multi30k-tok` brings the data.
output: runs/multi30k-tok
data:
  train: {source: corpora/multi30k-tok/train.lc.norm.tok.en, target: corpora/multi30k-tok/train.lc.norm.tok.de}
  valid: {source: corpora/multi30k-tok/val.lc.norm.tok.en, target: corpora/multi30k-tok/val.lc.norm.tok.de}
  tokenizer: {type: bpe, vocab_size: 4500}
model: {encoder_layers: 4, decoder_layers: 2, dim: 128, ffn_dim: 384, dropout: 0.2}
train:
  r_drop: 1
  batch_tokens: 3072
  learning_rate: 0.012
  embedding_decay: 0.1  # R-Drop and the dropout are this recipe's guard against learning by heart.
  precision: bfloat16
  max_epochs: 30
  max_time: 58m
