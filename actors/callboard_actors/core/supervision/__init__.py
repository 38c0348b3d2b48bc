"""The supervisor actor, its tree of actors and its restart policy."""
