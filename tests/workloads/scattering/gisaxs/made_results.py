"""Results made without the workload, for the tests of plots and exports."""

import h5py
import numpy as np

WAVELENGTH, ALPHA_I, DISTANCE, PIXEL = 0.123984, 0.3, 1000.0, 0.172


def write_result(path, detector="angular", shape=(6, 5), scans=None, values=None, dtype=np.float32):
    """`values` may be an array, or a function of qy and qz. By default every pixel has a value of its own."""
    scans = {name: np.array(axis, float) for name, axis in (scans or {}).items()}
    beam = {name: axis for name, axis in scans.items() if name in ("energy", "wavelength", "alpha_i")}
    grids = dict(zip(beam, np.meshgrid(*beam.values(), indexing="ij"), strict=True))
    wavelength = 1.239841984 / grids["energy"] if "energy" in grids else grids.get("wavelength", WAVELENGTH)
    k, alpha_i = np.broadcast_arrays(2 * np.pi / wavelength, np.radians(grids.get("alpha_i", ALPHA_I)))
    if detector == "specular":
        axes, arrays, extra = {}, {"qz": 2 * k * np.sin(alpha_i)}, {}
    else:
        axes, arrays, extra = _pixels(detector, shape, k[..., None, None], alpha_i[..., None, None])
    axes = scans | axes
    full_shape = tuple(map(len, axes.values()))
    if values is None:
        values = np.arange(np.prod(full_shape)).reshape(full_shape) / 3
    elif callable(values):
        values = values(arrays["qy"], arrays["qz"])
    fixed = {"wavelength": WAVELENGTH, "alpha_i": ALPHA_I, "tilt": 0.0, "rotation": 0.0}
    fixed = {name: value for name, value in fixed.items() if name not in scans}
    if "energy" in scans:
        del fixed["wavelength"]
    signal = "reflectivity" if detector == "specular" else "intensity"
    with h5py.File(path, "w") as file:
        file.attrs.update(format_version=1, workload="gisaxs")
        group = file.create_group("gisaxs")
        group.attrs.update(signal=signal, axes=list(axes), detector=detector, geometry="reflection", **fixed, **extra)
        group.update(arrays | axes | {signal: np.broadcast_to(values, full_shape).astype(dtype)})
    return path


def _pixels(detector, shape, k, alpha_i):
    rows, columns = np.arange(shape[0]) + 0.5, np.arange(shape[1]) + 0.5
    if detector == "q":
        axes = {"qz": 2 * rows / shape[0], "qy": 2 * columns / shape[1] - 1}
        return axes, {"qy": axes["qy"], "qz": axes["qz"][:, None]}, {}
    if detector == "angular":
        axes, extra = {"alpha_f": 2 * rows / shape[0], "phi_f": 2 * columns / shape[1] - 1}, {}
        alpha_f, phi_f = np.radians(axes["alpha_f"])[:, None], np.radians(axes["phi_f"])
    else:
        beam = [shape[1] / 2, 1.25]
        axes = {"z": (rows - beam[1]) * PIXEL, "y": (columns - beam[0]) * PIXEL}
        extra = {"distance": DISTANCE, "pixel_size": [PIXEL, PIXEL], "beam_position": beam}
        z = axes["z"][:, None]
        x, z = DISTANCE * np.cos(alpha_i) + z * np.sin(alpha_i), z * np.cos(alpha_i) - DISTANCE * np.sin(alpha_i)
        alpha_f, phi_f = np.arctan2(z, np.hypot(x, axes["y"])), np.arctan2(axes["y"], x)
    qy, qz = np.broadcast_arrays(k * np.cos(alpha_f) * np.sin(phi_f), k * (np.sin(alpha_f) + np.sin(alpha_i)))
    return axes, {"qy": qy, "qz": qz}, extra
