"""Input, terminals and `exec` on a node. `messages/sessions.py` has the protocol."""
