"""Stacks with rough interfaces, their waves, and the kernels' results for them."""

import pickle
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from scipy import special

from hpcsuite.workloads.scattering.gisaxs.dwba.roughness import RoughInterface, RoughnessCrossSection
from hpcsuite.workloads.scattering.gisaxs.instrument.pixels import PADDING, Rays
from hpcsuite.workloads.scattering.gisaxs.sample.layers import Diffuse
from hpcsuite.workloads.scattering.workspace import Workspace

WAVELENGTH = 0.123984
K = 2 * np.pi / WAVELENGTH
VACUUM, SILICON, POLYMER, GOLD = (0, 0), (4.88e-6, 7.37e-8), (2.35e-6, 2.2e-9), (3e-5, 2.2e-6)


@dataclass(frozen=True)
class Layer:
    material: tuple[float, float]
    thickness: float = 0
    sigma: float = 0
    diffuse: Diffuse | None = None


class Experiment:
    """The layers lie under vacuum. Angles are in degrees, and every pair of `alpha_f` and `phi_f` is a ray."""

    def __init__(self, layers, alpha_i=0.3, alpha_f=(0.01, 0.1, 0.124, 0.18, 0.3, 0.7, 1.9), phi_f=(-0.8, 0, 0.05)):
        self.layers = [Layer(VACUUM), *layers]
        self.tops = np.r_[0, -np.cumsum([layer.thickness for layer in self.layers[:-1]])]
        alpha, phi = (np.radians(each).ravel() for each in np.meshgrid(alpha_f, phi_f, indexing="ij"))
        incidence = np.radians(alpha_i)
        self.sines = np.sin(np.r_[alpha, incidence])
        across = np.cos(alpha) * np.exp(1j * phi) - np.cos(incidence)
        self.q = K * np.array([across.real, across.imag, np.sin(alpha) + np.sin(incidence)])
        less_one = np.array([complex(-layer.material[0], layer.material[1]) for layer in self.layers])
        contrasts = less_one * (less_one + 2)
        self.slds = np.pi / WAVELENGTH**2 * contrasts
        self.kz = K * np.sqrt(self.sines**2 + contrasts[:, None])
        self.down, self.up = self._waves()

    def _waves(self):
        """Nevot and Croce's recursion, on ratios. The last column is the incident beam's."""
        kz, count = self.kz, len(self.layers)
        passage = np.exp(1j * kz * np.array([[layer.thickness] for layer in self.layers]))
        reflected, transmitted = np.zeros_like(kz), np.ones_like(kz)
        for j in reversed(range(count - 1)):
            sigma, returning = self.layers[j + 1].sigma, reflected[j + 1] * passage[j + 1] ** 2
            p = (1 + kz[j + 1] / kz[j]) / 2 * np.exp(-((sigma * (kz[j + 1] - kz[j])) ** 2) / 2)
            m = (1 - kz[j + 1] / kz[j]) / 2 * np.exp(-((sigma * (kz[j + 1] + kz[j])) ** 2) / 2)
            reflected[j] = (m + p * returning) / (p + m * returning)
            transmitted[j + 1] = passage[j] / (p + m * returning)
        down = np.cumprod(transmitted, axis=0)
        leaves = self.sines > 0
        return down * leaves, down * passage * reflected * leaves

    def interfaces(self):
        """The slots run upward, so that they differ from the layers' numbers."""
        last = len(self.layers) - 1
        return [
            RoughInterface(
                self.tops[j], below.sigma, below.diffuse, last - j + 1, last - j, above.thickness, below.thickness
            )
            for j, (above, below) in enumerate(zip(self.layers, self.layers[1:], strict=False), 1)
            if below.diffuse
        ]

    def cross_section(self):
        z = abs(self.kz[:, :-1]).max() + abs(self.kz[:, -1]).max()
        bounds = SimpleNamespace(z=z, in_plane=np.hypot(*self.q[:2]).max())
        return RoughnessCrossSection(self.interfaces(), bounds, profile=None)

    def computed(self, backend, already=0.0):
        count = self.q.shape[1]
        pitch = (count // PADDING + 1) * PADDING

        def padded(values):
            return np.insert(values, [count] * (pitch - values.shape[-1]), 0, axis=-1)

        fields = [part(field) for field in (self.kz, self.down, self.up) for part in (np.real, np.imag)]
        waves = backend.upload(padded(np.stack(fields, axis=1))[::-1])
        rays = Rays(count, pitch, backend.upload(padded(self.q)), backend.upload(padded(self.sines)))
        total = backend.upload(np.full(pitch, already))
        roughness = pickle.loads(pickle.dumps(self.cross_section()))
        roughness.add(Workspace(backend, 1 << 28), rays, waves, None, backend.upload(self.slds[::-1]), total)
        return backend.download(total)[:count]

    def spectrum(self, layer):
        hurst, length = layer.diffuse.hurst, layer.diffuse.lateral_correlation
        across_squared = self.q[0] ** 2 + self.q[1] ** 2
        return 4 * np.pi * hurst * (layer.sigma * length) ** 2 / (1 + across_squared * length**2) ** (1 + hurst)

    def product_of_waves(self, j, z):
        kz, bottom = self.kz[j, :, None], self.tops[j] - self.layers[j].thickness
        field = self.down[j, :, None] * np.exp(1j * kz * (self.tops[j] - z))
        field += self.up[j, :, None] * np.exp(1j * kz * (z - bottom))
        return field[:-1] * field[-1]

    def by_quadrature(self):
        """Integrates over each interface's heights, and sums over all pairs of interfaces."""
        nodes, weights = special.roots_legendre(160)
        heights = 6 * (nodes + 1)
        weights = 6 * weights * np.exp(-(heights**2) / 2) / np.sqrt(2 * np.pi)
        rough = [j for j, layer in enumerate(self.layers) if layer.diffuse]
        amplitudes, correlation = [], np.eye(len(rough))
        for n, j in enumerate(rough):
            layer, z = self.layers[j], self.tops[j]
            both_sides = self.product_of_waves(j - 1, z + layer.sigma * heights)
            both_sides += self.product_of_waves(j, z - layer.sigma * heights)
            step = self.slds[j] - self.slds[j - 1]
            amplitudes.append(step * np.sqrt(self.spectrum(layer)) * (both_sides @ weights))
            if n and (depth := self.layers[rough[n - 1]].diffuse.vertical_correlation):
                correlation[:n, n] = correlation[n, :n] = correlation[:n, n - 1] * np.exp(
                    (z - self.tops[rough[n - 1]]) / depth
                )
        return np.einsum("jr,jk,kr->r", amplitudes, correlation, np.conj(amplitudes)).real
