"""The loss matrix in memory, in shards and on a device. Nothing here opens a file."""
