"""The tests that every method must pass, built-in or a user's."""
