"""Finding the best of a field with few evaluations; docs/race.md explains it."""
