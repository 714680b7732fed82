"""Running work with this process's own streams and terminal, as `rmbus run` and `srun` do."""
