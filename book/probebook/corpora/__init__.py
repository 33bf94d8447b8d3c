"""The papers' tasks: their downloads, their builders, the tagger and the built-in grammar."""
