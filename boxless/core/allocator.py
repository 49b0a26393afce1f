"""The environment of every step: glibc would otherwise hand each large tensor back, and fault it in again."""

ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
