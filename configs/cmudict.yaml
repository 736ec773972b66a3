# English spelling to pronunciation, in a minute. Needs `s2s fetch cmudict`. docs/performance.md has its result.
output: runs/cmudict
data:
  train: corpora/cmudict/train.tsv
  valid: corpora/cmudict/dev.tsv
  tokenizer:
    source: {type: char}
    target: {type: word}  # phonemes stand between spaces
model:
  dropout: 0
train:
  max_time: 1m
  metric: accuracy
  log_every: 500
