"""Streaming HTTP requests to model endpoints."""
