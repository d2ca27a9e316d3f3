# Other kernels cimport this module; it has no names for Python.
