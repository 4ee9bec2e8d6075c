"""The greedy engine, shared by `method="greedy"`, `marginal_gains`, streaming and the apricot drop-in."""
