"""The journal: what is stored on disk, so that any process can be killed."""
