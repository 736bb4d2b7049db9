"""How a job names a mask, a dark or a flat field, or an image of errors."""

from dataclasses import dataclass

from hpcsuite.job import InputArray


@dataclass(frozen=True, kw_only=True)
class StoredImage:
    file: InputArray
    dataset: str | None = None


def place_of(image: InputArray | StoredImage) -> tuple[InputArray, str | None]:
    """The file and the dataset, as `open_images` and `open_mask` take them."""
    return (image.file, image.dataset) if isinstance(image, StoredImage) else (image, None)
