"""All that knows a model's family, files or tokenizer."""
