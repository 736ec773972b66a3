# English spelling to pronunciation, in a minute. Needs `s2s fetch cmudict`. docs/performance.md has its result.
output: runs/cmudict
data:
  train: corpora/cmudict/train.tsv
  valid: corpora/cmudict/dev.tsv
train: {max_time: 1m, log_every: 500}
