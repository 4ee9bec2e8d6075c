"""The loss store, a folder that `collect_losses` fills.

This is version 3 of its format. Numbers are little-endian. Checksums are CRC-32, and reading compares them.

- `manifest.json` has `format` ("rankcore-losses"), `version`, `n`, `loss_kind`, `loss_fingerprint`, `data_fingerprint`,
  `labelled`, `has_probabilities`, `planned` (the last collection's names), `labels_checksum`, `digests_checksum`, `crc`
  (of the other entries as JSON) and `probes`. Each probe has a `name`, a `fingerprint`, a `checksum`, a
  `probabilities_checksum` and a `state`, which is "started", "done" or "diverged".
- `losses.f32` has `n` float32 values for each probe, one probe after another in the manifest's order.
- `probabilities.f32` has each loss's probability of the right answer, or NaN, if `has_probabilities` is set.
- `labels.i64` has `n` int64 classes, if `labelled` is set.
- `digests.u64` has `n` uint64 hashes of the examples, if `digests_checksum` is set.
- `progress.u64` has a uint64 and two uint32 for each probe: the rows written, and the CRC-32 of their losses and of
  their probabilities. A started probe that fails this check, as it can after a power cut, starts again.
- `lock` is empty.

Version 2 has no probabilities, and gains none when it is extended.

Version 1 has no digests, and its only checksums are those of `progress.u64`. It still opens. Its data are checked by
all its labels and by 64 spaced examples, or by all of a TensorDataset, and it then gains digests.
"""

from rankcore.store.reader import LossStore

__all__ = ["LossStore"]
