"""The logs of lm-evaluation-harness and of Inspect. docs/harnesses.md gives the rules.

Runs are checked against each other by hashes. lm-evaluation-harness logs a `doc_hash` and a `prompt_hash`. For Inspect,
a document's hash covers its input, and its choices or else its target. Its prompts have none, since the solver counts
as part of the model.

An example's cost in Inspect's logs is its tokens over all epochs, averaged over the probes. `perplexity`,
`word_perplexity`, `byte_perplexity` and `bits_per_byte` are estimated as ratios of sums.
"""
