"""From a parsed corpus to the ten tasks."""
