"""From files and downloads to tables, tasks and parses."""
