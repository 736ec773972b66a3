# Spelling to pronunciation: one member of the ensemble in docs/performance.md. `s2s fetch g2p-fre` brings the data.
# For another language or member, add --data, --valid-data, --output and --set seed=N.
output: runs/g2p-fre-lstm-1
data:
  train: corpora/g2p-fre/fre_train.tsv
  valid: corpora/g2p-fre/fre_dev.tsv
model: {encoder: bilstm, decoder: lstm, encoder_layers: 1, decoder_layers: 1, dim: 192, dropout: 0.3}
train: {learning_rate: 0.008, batch_tokens: 1024, precision: bfloat16, max_epochs: 25}
