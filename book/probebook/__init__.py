"""What makes the book: chapters, claims, pages and the command."""
