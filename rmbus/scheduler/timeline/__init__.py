"""When: planned starts, the work that may pass them, and room that is held where no start can be planned."""
