"""The HDF5 result: what goes into it, how it is written and how it is read."""
