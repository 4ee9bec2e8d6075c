"""The cache of pretrained autoencoders: safetensors files that carry a version and a checksum.

They are under `autoencoders` in the cache folder. A file's name is a hash of the format's version, the options and 256
draws from the space. A file that is damaged or of another version is rebuilt.
"""

import hashlib
import warnings
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from rankcore._util.atomic import replacing
from rankcore.search.cache import cache_folder
from rankcore.search.spaces.base import A
from rankcore.search.strategies.hep_enas.autoencoder import Autoencoder
from rankcore.search.strategies.hep_enas.codec import Codec
from rankcore.search.strategies.hep_enas.pretraining import Pretrained, Quality, pretrain

VERSION = 1  # Raise it with any change to the network or its training.
FINGERPRINT_DRAWS = 256


def cached_or_pretrained(codec: Codec[A], latent: int, steps: int) -> Pretrained:
    name = fingerprint(codec, latent, steps)
    path = cache_folder("autoencoders") / f"{name}.safetensors"
    if (found := read(path, name, codec.tokens, latent)) is None:
        found = pretrain(codec, latent, steps)
        try:
            write(path, name, found)
        except OSError as error:
            warnings.warn(f"the autoencoder will be pretrained again, since it was not cached: {error}", stacklevel=2)
    return found


def fingerprint(codec: Codec[A], latent: int, steps: int) -> str:
    """A space is known by what it draws, since a user may change its code and keep its name."""
    archs = codec.draws(FINGERPRINT_DRAWS)
    settings = VERSION, latent, steps, type(codec).__name__, [str(arch) for arch in archs]
    return _digest(repr(settings), {"tokens": codec.tokens, "vectors": codec.vectors(archs)})[:32]


def write(path: Path, name: str, pretrained: Pretrained) -> None:
    tensors = pretrained.autoencoder.state_dict() | {"quality": torch.tensor(pretrained.quality, dtype=torch.float64)}
    with replacing(path) as file:
        file.write(safetensors.torch.save(tensors, _metadata(name, tensors)))


def read(path: Path, name: str, tokens: Tensor, latent: int) -> Pretrained | None:
    """None if the file is missing or damaged, or was written for other settings or by another version."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            if file.metadata() != _metadata(name, tensors):
                return None
    except (OSError, safetensors.SafetensorError):
        return None
    quality = Quality(*tensors.pop("quality").tolist())
    autoencoder = Autoencoder(tokens, latent).requires_grad_(False)
    autoencoder.load_state_dict(tensors)
    return Pretrained(autoencoder, quality)


def _metadata(name: str, tensors: dict[str, Tensor]) -> dict[str, str]:
    return {"format": "rankcore autoencoder", "version": str(VERSION), "sha256": _digest(name, tensors)}


def _digest(text: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for key, tensor in sorted(tensors.items()):
        digest.update(repr((key, tuple(tensor.shape), str(tensor.dtype))).encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
