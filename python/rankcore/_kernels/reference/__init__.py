"""The readable twin of the native kernels. It shares no code with them, and tests hold the two together."""

from rankcore._kernels.reference import greedy, passes, picking, solvers


class ReferenceKernels:
    summarize = staticmethod(passes.summarize)
    profile_rows = staticmethod(passes.profile_rows)
    scan_pool = staticmethod(passes.scan_pool)
    offset_gram = staticmethod(passes.offset_gram)
    project_offsets = staticmethod(passes.project_offsets)
    top_rows = staticmethod(passes.top_rows)
    forward_selection = staticmethod(picking.forward_selection)
    balanced_sample = staticmethod(picking.balanced_sample)
    gains = gain_bounds = staticmethod(greedy.gains)
    add_rows = staticmethod(greedy.add_rows)
    maximize = staticmethod(greedy.maximize)
    feed_sieves = staticmethod(greedy.feed_sieves)
    centred_gram = staticmethod(solvers.centred_gram)
    squared_lengths = staticmethod(solvers.squared_lengths)
    volume_selection = staticmethod(solvers.volume_selection)
    herding_selection = staticmethod(solvers.herding_selection)
