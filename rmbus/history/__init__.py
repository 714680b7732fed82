"""Records of ended work: their index in SQLite, and how they reach it."""
