import io
from pathlib import PurePosixPath
from typing import TypedDict

from PIL import Image, ImageOps


class File(TypedDict):
    path: str
    content: bytes


def convert_image(path: str, content: bytes, to: str = "png", grayscale: bool = False) -> File:
    """Convert images or photos to another file format (png, jpeg, webp) or to grayscale, and give
    their paths the new extension."""
    suffix, out = f".{to.lower()}", io.BytesIO()
    kind = Image.registered_extensions()[suffix]
    with Image.open(io.BytesIO(content)) as image:
        keeps_alpha = kind != "JPEG" and image.has_transparency_data
        mode = "L" if grayscale else "RGBA" if keeps_alpha else "RGB"
        ImageOps.exif_transpose(image).convert(mode).save(out, kind, quality=95)
    return {"path": str(PurePosixPath(path).with_suffix(suffix)), "content": out.getvalue()}
