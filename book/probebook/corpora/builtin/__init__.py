"""The built-in corpus, written by a small grammar."""
