"""Reading a user's table from a file."""
