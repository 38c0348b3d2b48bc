"""Model names, their configuration, and a client for each kind of model."""
