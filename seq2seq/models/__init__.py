"""The networks. Each is written once, for training and decoding alike."""
