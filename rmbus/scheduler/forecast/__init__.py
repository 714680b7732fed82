"""Start estimates: the waiting work is played forward on a copy of the room. It only reads the state."""
