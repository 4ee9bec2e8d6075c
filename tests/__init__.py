"""A package, so that folders such as `torch` and `select` shadow no library."""
