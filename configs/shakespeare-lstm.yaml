# An LSTM over characters. `s2s fetch tinyshakespeare` brings the text, and
# docs/performance.md says how to split it.
task: lm
output: runs/shakespeare-lstm
data:
  train: corpora/tinyshakespeare/train.txt
  valid: corpora/tinyshakespeare/valid.txt
  tokenizer: char
model: {decoder: lstm, decoder_layers: 2, dim: 224, context: 64, dropout: 0.05, input_dropout: 0}
train: {learning_rate: 0.008, batch_tokens: 2048, precision: bfloat16, max_epochs: 2, max_time: 10m}
