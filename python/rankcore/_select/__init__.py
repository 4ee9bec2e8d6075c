"""The public functions that select: at once, from a stream, for several fidelities, or again."""
