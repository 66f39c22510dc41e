import io

from PIL import Image, ImageOps


def resize_image(
    content: bytes, width: int = 224, height: int | None = None, crop: bool = True
) -> bytes:
    """Resize images or photos to a width and height in pixels, keeping their format. They are cropped
    to fill that size; with crop=False, scaled to fit inside it, as thumbnails."""
    with Image.open(io.BytesIO(content)) as image:
        size, upright, out = (width, height or width), ImageOps.exif_transpose(image), io.BytesIO()
        resized = ImageOps.fit(upright, size) if crop else ImageOps.contain(upright, size)
        resized.save(out, image.format, quality=95)
    return out.getvalue()
