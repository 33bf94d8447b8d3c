"""What is kept on disk: checksummed entries, their keys, vectors, and the budget."""
