"""What srun and salloc do while their tasks run."""
