"""The user's end of input, terminals and `exec`. `messages/sessions.py` has the protocol."""
