"""One plain function behind each call of `Study`: read vectors, run a method, make a frame.

In these frames `row` is a position among the table's rows. `Study` puts the labels in.
"""
