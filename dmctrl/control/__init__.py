"""Controllers: what to send, given what was measured."""
