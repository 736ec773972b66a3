# An LSTM over characters. `s2s fetch tinyshakespeare` brings the text, and
# docs/performance.md says how to split it.
task: lm
output: runs/shakespeare-lstm
data:
  train: corpora/tinyshakespeare/train.txt
  valid: corpora/tinyshakespeare/valid.txt
  tokenizer: char
model: {decoder: lstm, decoder_layers: 2, dim: 256, layer_norm: true, context: 64, dropout: 0.15, input_dropout: 0.05}
train: {optimizer: muon, learning_rate: 0.008, warmup_steps: 50, batch_tokens: 2048, max_time: 3m}
