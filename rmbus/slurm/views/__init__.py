"""rmbus's work and nodes as Slurm sees them, and the columns in which its commands show them."""
