"""Distributed training: the device mesh, the sharding of each array, and coordination of hosts."""
