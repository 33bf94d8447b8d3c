"""One plain function behind each call of `Study`: read vectors, run a method, make a frame.

In these frames `row` is a position among the table's rows, and `layer` among the layers that are
stored. `Study` puts the labels and the numbers in.
"""
