"""The cached steps behind `Study`. Each function makes the job that gives a tidy frame.

In these frames `row` is a position among the table's rows. `Study` puts the labels in.
"""
