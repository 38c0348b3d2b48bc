"""Tasks: what a call is, how it ends, and the one path that every call takes."""
