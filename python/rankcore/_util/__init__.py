"""Files, locks, cores, memory, progress, extras and argument checks. Nothing here knows of loss matrices."""
