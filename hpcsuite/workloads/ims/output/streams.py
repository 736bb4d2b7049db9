"""What the exports and the plot read from /ims/streams."""

import h5py


def stream_texts(group: h5py.Group, name: str) -> list[str]:
    return list(group["streams"][name].asstr()[()])


def has_mobility(group: h5py.Group) -> bool:
    return bool(group["peaks4d/drift"].attrs["units"])
