"""From an image file to a square RGB tensor."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

# Some of pillow's other formats start other programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
# The turn that undoes each EXIF orientation.
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
USUAL_WHITES = (255, 65535)
TIFF_UNSIGNED = (1,)


def read_image(path: Path, resolution: int) -> Tensor:
    size = resolution, resolution
    with path.open("rb") as file:
        try:
            opened = Image.open(file, formats=FORMATS)
            opened.draft(None, size)  # A JPEG then decodes at as little as an eighth of its size.
            opened.load()
        except Exception as error:  # pillow's parsers raise errors of many types.
            raise ValueError(f"{path} is cut short, damaged, too large or no image: replace or remove it") from error
    is_deep = opened.mode.startswith(("I", "F"))  # These are grey, and convert() would clip them to 0..255.
    try:
        image = Image.fromarray(_brightness(opened)) if is_deep else _as_rgb(opened)
    except ValueError as error:
        raise ValueError(f"{path} cannot be made RGB ({error}): replace or remove it") from error
    if (turn := _turn_of(opened)) is not None:
        image = image.transpose(turn)
    pixels = np.array(ImageOps.fit(image, size, Image.Resampling.BILINEAR), np.float32)
    if is_deep:
        return torch.from_numpy(pixels).clamp(0, 1).repeat(3, 1, 1)
    return torch.from_numpy(pixels).permute(2, 0, 1).contiguous() / 255


def _turn_of(image: Image.Image) -> Image.Transpose | None:
    """`ImageOps.exif_transpose` also writes the other tags back, and fails on odd ones."""
    with contextlib.suppress(Exception):  # Viewers too show an image with unreadable tags as it is stored.
        return UPRIGHT[image.getexif()[ExifTags.Base.Orientation]]
    return None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:  # The colour under a transparent pixel is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _brightness(image: Any) -> NDArray[np.float32]:
    """Each pixel from 0 to 1. Only 16-bit formats say which value is white, so elsewhere the values have to."""
    stored = np.asarray(image)
    if image.mode == "I" and image.format == "TIFF":
        is_unsigned = image.tag_v2.get(ExifTags.Base.SampleFormat, TIFF_UNSIGNED) == TIFF_UNSIGNED
        stored = stored.view(np.uint32) if is_unsigned else stored
    values = stored.astype(np.float64)
    if not np.isfinite(values).all():
        raise ValueError("it has NaN or infinite pixels")
    values -= min(values.min(), 0)
    if image.mode.startswith("I;16") or (image.format != "TIFF" and image.mode == "I"):
        white = 65535
    else:
        brightest = max(values.max(), 1)
        white = next((usual for usual in USUAL_WHITES if usual / 16 < brightest <= usual), brightest)
    return np.asarray(values / white, np.float32)
