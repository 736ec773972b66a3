"""The errors that are reported without a traceback."""


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the file, line or key, and the remedy."""


class TrainingError(RuntimeError):
    """A run cannot go on, though its input was sound. The message says what is safe and what to try."""
