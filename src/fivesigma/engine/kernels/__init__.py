"""Everything that Numba compiles. A kernel works on ``LANES`` data sets at once, written as if there were one."""
