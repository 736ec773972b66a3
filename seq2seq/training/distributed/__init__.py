"""Data-parallel training: each rank has a replica of the model, and computes the gradient of a part of each batch.

A rank is an MPI process, or a thread that drives one of several GPUs. Only rank 0 has the corpus, the run folder and
the trainer. It broadcasts a command before each thing that it does with its replica, and the other ranks do the same
with theirs. So the ranks cannot disagree on when to stop, save or skip, and only rank 0 needs any files.

    process_group    broadcast, gather and all-reduce among the ranks
    device_context   the kernels, threads and memory of one rank
    replica          one copy of the model, which is all that a run on a single rank needs
    data_parallel    a replica that shares each step and each validation with the other ranks
    commands         the messages from rank 0
    rank_zero        sending the commands
    follower         obeying them, on every other rank
    launchers        advice on mpiexec and srun
"""
