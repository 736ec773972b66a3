"""Training. `run` starts or resumes a run, `assembly` builds the trainer, and `trainer` is the loop.

The other modules are the parts that those three call. `distributed` has the ranks and devices.
"""
