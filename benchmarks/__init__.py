"""Side-by-side measurements. The commands are `speed`, `scale`, `memory` and `gridloc_batches`."""
