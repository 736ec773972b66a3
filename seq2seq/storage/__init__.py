"""The model folder: what it holds, how it is read and written, and its migrations."""
