# A pointer-generator for inflection, from a table of lemma, form and features. docs/custom-models.md explains it.
#   s2s train --config configs/pointer.yaml --plugin configs/plugins/pointer.py --data forms.tsv
output: runs/pointer
data:
  train: corpora/inflection/hun_small.train
  columns: 1+3,2
  tokenizer: char
model: {type: pointer, encoder: bilstm, decoder: lstm}
train: {max_time: 1m}
