# A BiLSTM and an attention LSTM, for English to German. `s2s fetch multi30k` brings the data.
output: runs/multi30k-lstm
data:
  train: {source: corpora/multi30k/train.en, target: corpora/multi30k/train.de}
  valid: {source: corpora/multi30k/val.en, target: corpora/multi30k/val.de}
  tokenizer: {type: bpe, vocab_size: 4000}
model: {encoder: bilstm, decoder: lstm, encoder_layers: 1, decoder_layers: 1, dim: 192, dropout: 0.1}
# The run is limited by epochs, and in as many of them a whole softmax learns more than a sampled one.
train: {learning_rate: 0.008, batch_tokens: 1500, precision: bfloat16, sampled_softmax: 0, max_epochs: 5, max_time: 10m}
