"""How Slurm's flags, ids, sizes, times and formats are written."""
