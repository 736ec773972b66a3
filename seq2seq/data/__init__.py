"""Everything between a corpus's files and a batch: readers, tokenizers, augmentation, the token store, samplers."""
