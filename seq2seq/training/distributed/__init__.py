"""Training one model on several MPI ranks or several devices."""
