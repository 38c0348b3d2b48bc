"""Runs users' code: module loading, threads, the asyncio loop and subprocesses."""
