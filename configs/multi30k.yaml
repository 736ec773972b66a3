# English to German, with everything chosen from the time. `s2s fetch multi30k` brings the data.
output: runs/multi30k
data:
  train: {source: corpora/multi30k/train.en, target: corpora/multi30k/train.de}
  valid: {source: corpora/multi30k/val.en, target: corpora/multi30k/val.de}
train: {max_time: 10m}
