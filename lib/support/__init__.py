"""Plumbing that knows nothing of probes: hashes, devices, folders, progress bars and phrases."""
