"""Training many probes side by side."""
