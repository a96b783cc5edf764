"""What depends on the machine: TPU and CPU capabilities, the allocator, the compilation cache."""
