"""The sources of a packed model: its C interface, its Python module and its build files."""
