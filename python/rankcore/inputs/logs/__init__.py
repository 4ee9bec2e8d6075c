"""The logs of lm-evaluation-harness and of Inspect. docs/harnesses.md gives the rules."""
