"""The mesh, shardings and hosts."""
