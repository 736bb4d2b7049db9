"""The batched model against the plain one, at random values."""

from collections.abc import Mapping
from dataclasses import is_dataclass, replace

import numpy as np
import pytest

import hpcsuite
from hpcsuite.backend.base import Module
from hpcsuite.errors import InputError
from hpcsuite.framework.tiling import whole
from hpcsuite.job import SettingError, load_job
from hpcsuite.job.places import Place
from hpcsuite.workloads.scattering.gisaxs.batched.variants import MAX_POINTS, gauss_rules
from hpcsuite.workloads.scattering.gisaxs.fit.forward_model import ForwardModel, View, ideal_settings
from hpcsuite.workloads.scattering.gisaxs.fit.parameters import Parameters
from hpcsuite.workloads.scattering.gisaxs.fit.settings import Range
from hpcsuite.workloads.scattering.gisaxs.fit.workload import GisaxsFit
from tests.workloads.scattering.gisaxs import islands
from tests.workloads.scattering.gisaxs.jobs import CYLINDER, GOLD, POLYMER, SILICON, VACUUM, angular, film, gold, job

P, ORDER = "structures.0.particles.0", "structures.0.order"
SPHERE = {"type": "sphere", "radius": 5}
CONE = {"type": "cone", "radius": 6, "height": 5, "base_angle": 60}
CHAIN = {"type": "radial_paracrystal", "distance": 25, "omega": 5}
SHAPE = 18, 21
FLAT = {"type": "flat", "distance": 300, "pixel_size": 0.4, "rows": 18, "columns": 21,
        "beam_position": {"left": 9.3, "bottom": -1.2}}  # fmt: skip


def spread(kind, key="shape.radius", **keys):
    return {"distributions": {key: {"type": kind, **keys}}}


def of_shape(kind, **sizes):
    """Each size varies, and the particle sinks through a rough film."""
    fixed = {key: sizes.pop(key) for key in ("sides", "ends") if key in sizes}
    ranges = {f"{P}.shape.{key}": (0.8 * size, 1.2 * size) for key, size in sizes.items()}
    particle = gold({"type": kind, **sizes, **fixed}, rotations=[{"axis": "z", "angle": 20}])
    ranges |= {f"{P}.z": (-12, 3), f"{P}.rotations.0.angle": (0, 90), "layers.1.thickness": (2, 9)}
    return {"particles": [particle], "layers": film(4, roughness=0.4)}, ranges


def of_order(order, ranges, **keys):
    particle = gold(CYLINDER, **spread("log_normal", sigma=0.2, samples=4))
    case = {"particles": [particle], "structure": {"order": order, **keys}}
    return case, {f"{ORDER}.{key}": ends for key, ends in ranges.items()} | {f"{P}.shape.radius": (3, 7)}


def of_particles(*particles, ranges, **keys):
    return {"particles": particles, **keys}, {key.replace("P.", f"{P}."): ends for key, ends in ranges.items()}


Q_GRID = {"type": "q", "qz": {"min": 0.1, "max": 1.5, "bins": 18}, "qy": {"min": -1, "max": 0.8, "bins": 21}}
FOOTPRINT = {"beam_height": 0.1, "sample_length": 10}
SIGMA = "P.distributions.shape.radius.sigma"
SHELLS = [{"thickness": 1, "material": SILICON}, {"thickness": 0.5, "material": POLYMER}]
COAT = {"P.shells.0.thickness": (0, 3), "P.z": (-6, 1), "P.shells.1.material.delta": (1e-6, 9e-6)}
CELL = {"a": 22, "b": 30, "gamma": 100, "xi": 10, "position_variance": 2}
EXACT = {
    "sphere": of_shape("sphere", radius=5),
    "spheroid": of_shape("spheroid", radius=5, radius_z=3),
    "ellipsoid": of_shape("ellipsoid", radius_x=5, radius_y=7, radius_z=3),
    "hemisphere": of_shape("hemisphere", radius=6),
    "hemiellipsoid": of_shape("hemiellipsoid", radius_x=5, radius_y=7, radius_z=3),
    "truncated sphere": of_shape("truncated_sphere", radius=5, height=8, removed_top=1),
    "droplet": of_shape("truncated_sphere", radius=5, contact_angle=110),
    "truncated ellipsoid": of_shape("truncated_ellipsoid", radius_x=5, radius_y=7, radius_z=4, height=5),
    "elliptic cylinder": of_shape("elliptic_cylinder", radius_x=5, radius_y=8, height=6),
    "cone": of_shape("cone", radius=6, height=8, base_angle=62),
    "pointed cone": of_shape("cone", radius=6, height=8),
    "box": of_shape("box", length=9, width=12, height=6),
    "soft box": of_shape("box", length=40, width=12, height=6, ends="lorentzian"),
    "pyramid4": of_shape("pyramid4", base_edge=14, width=17, height=5, base_angle=60, base_angle_y=100),
    "pyramid": of_shape("pyramid", sides=3, base_edge=20, height=5, base_angle=65),
    "prism": of_shape("prism", sides=6, base_edge=6, height=5),
    "bipyramid": of_shape("bipyramid4", base_edge=14, lower_height=3, upper_height=5, base_angle=60),
    "chain": of_order(CHAIN | {"damping_length": 300}, {"distance": (15, 60), "omega": (0, 9)}),
    "domains": of_order(
        CHAIN | {"domain_size": 200, "profile": "voigt", "eta": 0.5}, {"domain_size": (9, 300), "eta": (0, 1)}
    ),
    "patches": of_order(CHAIN, {"distance": (15, 60)}, approximation="local_monodisperse"),
    "size and spacing": of_order(CHAIN | {"kappa": 0.0}, {"kappa": (0, 2), "omega": (2, 9)}),
    "local spacing": of_order(CHAIN | {"kappa": 1}, {"omega": (2, 9)}, approximation="local_monodisperse"),
    "finite lattice": of_order({"type": "finite_lattice", "n_a": 4, "n_b": 3, **CELL}, {"a": (15, 40)}, density=None),
    "infinite lattice": of_order({"type": "infinite_lattice", "decay_length": 40, **CELL}, {"decay_length": (5, 200)}),
    "paracrystal": of_order({"type": "paracrystal_2d", "omega": [3], "damping_length": 200, **CELL}, {"xi": (0, 60)}),
    "powder": of_order(
        {"type": "paracrystal_2d", "omega": [3], "damping_length": 80, "powder": True, **CELL}, {"a": (15, 30)},
        density=None,
    ),
    "grating": of_order({"type": "grating", "period": 30, "n": 5}, {"period": (20, 50)}),
    "gaussian": of_particles(gold(SPHERE, **spread("gaussian", sigma=1, samples=6, max=7)), ranges={SIGMA: (0.1, 3)}),
    "schulz": of_particles(gold(SPHERE, **spread("schulz", sigma=1, samples=5)), ranges={SIGMA: (0.1, 6)}),
    "uniform heights": of_particles(
        gold(SPHERE, **spread("uniform", "z", min=-20, max=-3, samples=4)), layers=film(15),
        ranges={"P.distributions.z.min": (-30, -1), "layers.1.material.delta": (1e-6, 4e-6)},
    ),
    "mixture": of_particles(
        gold(CYLINDER, **spread("listed", "scale", values=[0.7, 1.2], weights=[1, 3])), gold(SPHERE, z=-2),
        structure={"order": CHAIN}, ranges={"P.weight": (0, 3), "P.distributions.scale.values.0": (0.5, 1)},
    ),
    "coated sphere": of_particles(gold(SPHERE, shells=SHELLS, scale=1.2), ranges=COAT),
    "coated cone": of_particles(
        gold({"type": "cone", "radius": 6, "height": 5, "base_angle": 70}, shells=SHELLS), ranges=COAT
    ),
    "coated cap": of_particles(gold({"type": "hemisphere", "radius": 6}, shells=SHELLS), ranges=COAT),
    "core": of_particles(
        gold(SPHERE, core={"shape": SPHERE | {"radius": 3}, "material": SILICON}),
        ranges={"P.core.shape.radius": (1, 7), "P.z": (-8, 0)},
    ),
    "multilayer": of_particles(
        gold(CYLINDER, z=-5), ranges={"layers.1.layers.0.thickness": (1, 5), "layers.1.layers.1.roughness": (0, 12)},
        layers=[VACUUM, {"repeat": 3, "layers": [{"material": POLYMER, "thickness": 2},
                {"material": GOLD, "thickness": 1, "roughness": 0.2}]}, {"material": SILICON}],
    ),
    "beam": of_particles(
        {"shape": CYLINDER, "material": "Au"}, beam={"polarization": "vertical"}, sample={"rotation": 10.0},
        ranges={"beam.alpha_i": (0.1, 0.6), "beam.wavelength": (0.1, 0.15), "sample.rotation": (0, 40)},
    ),
    "grid in q": of_particles(
        gold(CYLINDER), detector=Q_GRID, beam={"wavelength": None, "energy": 10.0, "footprint": FOOTPRINT},
        ranges={"beam.alpha_i": (-0.2, 0.6), "beam.energy": (8, 12), "beam.intensity": (0.5, 4)},
    ),
    "compound": of_particles(
        {"shape": CYLINDER, "material": {"formula": "Au", "density": 19}}, ranges={"P.material.density": (5, 20)}
    ),
    "blur": of_particles(
        gold(CYLINDER), detector=angular(*SHAPE, resolution=[0.7, 1.1]), ranges={"P.shape.radius": (3, 9)},
        beam={"divergence": {"alpha": 0.02, "samples": 3}},
    ),
}  # fmt: skip
DEFAULTS = {"averaging": None, "precision": "single", "detector": angular(*SHAPE, alpha=(0, 1), integrate=True)}
DIFFUSE = {"hurst": 0.3, "lateral_correlation": 20}
COPIED = DIFFUSE | {"vertical_correlation": 10}
DENSE = {"structure": {"density": 2e-3, "order": CHAIN}}
APPROXIMATE = {
    "islands": of_particles(
        gold(CYLINDER, **spread("log_normal", sigma=0.2)), layers=film(12, roughness=0.5), **DENSE, **DEFAULTS,
        ranges={"P.shape.radius": (3, 9), "P.shape.height": (3, 12), SIGMA: (0.05, 0.3), "layers.1.thickness": (8, 20)},
    ),
    "spheres": of_particles(
        gold(SPHERE, z=-4, **spread("schulz", sigma=1)), layers=film(12), **DENSE, **DEFAULTS,
        ranges={"P.shape.radius": (3, 8), "P.z": (-14, 0), SIGMA: (0.2, 1.2)},
    ),
    "cut off": of_particles(
        gold(SPHERE, shells=SHELLS, **spread("gaussian", sigma=1, max=6)), **DENSE, **DEFAULTS, ranges={SIGMA: (0.2, 2)}
    ),
    "flat detector": of_particles(
        gold(CYLINDER), **DENSE, **DEFAULTS | {"detector": FLAT | {"integrate": True, "resolution": 0.8}},
        ranges={"detector.distance": (280, 320), "detector.beam_position.left": (8, 11), "beam.alpha_i": (0.28, 0.32)},
    ),
    "divergence": of_particles(
        gold(CYLINDER), beam={"divergence": {"phi": 0.03}}, **DENSE, **DEFAULTS, ranges={"P.shape.radius": (3, 9)}
    ),
    "tilts": of_particles(
        gold(CYLINDER), beam={"divergence": {"alpha": 0.01, "samples": 3}}, sample={"tilt": 0.0},
        detector=FLAT | {"tilt": [{"axis": "y", "angle": 5}, {"axis": "z", "angle": 0.01}]},
        ranges={"sample.tilt": (-0.01, 0.01), "detector.tilt.0.angle": (0, 9), "detector.pixel_size": (0.3, 0.5)},
    ),
    "rough film": of_particles(
        layers=film(12, roughness=0.8, diffuse=DIFFUSE), **DEFAULTS,
        ranges={"layers.1.roughness": (0, 2), "layers.1.diffuse.hurst": (0.25, 0.35),
                "layers.1.diffuse.lateral_correlation": (5, 50)},
    ),
    "rough multilayer": of_particles(
        layers=[VACUUM, {"repeat": 2, "layers": [{"material": each, "thickness": 3, "roughness": 0.3, "diffuse": COPIED}
                                                 for each in (GOLD, POLYMER)]}, {"material": SILICON}],
        ranges={"layers.1.layers.0.thickness": (2, 5), "layers.1.layers.1.diffuse.vertical_correlation": (2, 50)},
    ),
    "very rough gold": of_particles(
        layers=[*film(12, roughness=2)[:2], {"material": GOLD, "roughness": 2, "diffuse": DIFFUSE}], **DEFAULTS,
        ranges={"layers.2.roughness": (1, 4), "layers.1.thickness": (8, 20)},
    ),
    "spheres on a rough floor": of_particles(
        gold(SPHERE, z=-12), structure={"density": 4e-4, "order": CHAIN | {"kappa": 2}}, **DEFAULTS,
        layers=[*film(12, roughness=1, diffuse=DIFFUSE)[:2], {"material": SILICON, "roughness": 2, "diffuse": DIFFUSE}],
        ranges={"P.shape.radius": (2, 7), "layers.2.diffuse.lateral_correlation": (5, 50)},
    ),
    "discs": of_order({"type": "percus_yevick", "radius": 9, "fraction": 0.3}, {"fraction": (0.1, 0.6)}, density=None),
    "lying cylinder": of_shape("horizontal_cylinder", radius=4, length=30),
    "ripple": of_shape("cosine_ripple", length=30, width=14, height=5),
}  # fmt: skip


def model_of(case, backend, budget=1 << 28):
    keys, ranges = case
    keys = {"detector": angular(*SHAPE)} | keys
    description = job(*keys.pop("particles"), **keys)
    parameters = {key: {"min": low, "max": high} for key, (low, high) in ranges.items()}
    settings = GisaxsFit(load_job(description | {"fit": {"data": __file__, "parameters": parameters}})).settings
    return ForwardModel(Parameters(settings), backend, budget)


def random_candidates(model, count):
    return model.parameters.from_unit_cube(np.random.default_rng(1).random((count, len(model.parameters))))


def at_once(model, candidates, precise):
    view = View(0, 0, whole(SHAPE))
    assert model.batched(view, precise)
    images = model.backend.zeros([len(candidates), *SHAPE], np.float64)
    is_valid = model.render_all(candidates, view, precise, images, lambda: None)
    return [image if valid else None for image, valid in zip(model.backend.download(images), is_valid, strict=True)]


def plain(model, values):
    image = model.backend.zeros(SHAPE, np.float64)
    try:
        model.render(values, View(0, 0, whole(SHAPE)), True, image, lambda: None)
    except SettingError:
        return None
    return model.backend.download(image)


def worst_error(model, precise, count):
    """Relative to each pixel, or in deep minima to a thousandth of the mean."""
    candidates = random_candidates(model, count)
    pairs = list(zip(at_once(model, candidates, precise), (plain(model, row) for row in candidates), strict=True))
    assert [ours is None for ours, _ in pairs] == [theirs is None for _, theirs in pairs]
    return max((abs(a - b) / (b + 1e-3 * b.mean())).max() for a, b in pairs if b is not None)


@pytest.mark.parametrize("name", EXACT)
def test_it_equals_the_plain_model_and_refuses_the_same_values(name, backend):
    model = model_of(EXACT[name], backend)
    assert worst_error(model, precise=True, count=6) < 1e-8


def numbers_in(value, key=""):
    """The dotted keys of all the floats in some settings."""
    if isinstance(value, float):
        return [key[1:]]
    children = vars(value) if is_dataclass(value) else dict(enumerate(value)) if isinstance(value, tuple) else value
    items = children.items() if isinstance(children, Mapping) else ()
    return [found for name, child in items if name != "fit" for found in numbers_in(child, f"{key}.{name}")]


@pytest.mark.parametrize(
    ("name", "fixed"),
    [("domains", [f"{ORDER}.kappa"]), ("truncated sphere", []), ("core", []), ("uniform heights", [])],
)
def test_any_number_of_the_sample_is_refused_where_the_plain_model_refuses_it(name, fixed, backend):
    parameters = model_of(EXACT[name], backend).parameters
    settings = parameters.applied(parameters.start)
    refused = []
    for key in (each for each in numbers_in(settings) if each.startswith(("layers", "structures"))):
        place = Place.of(settings, key)
        start = place.value_in(settings)
        values = np.array([0, 0.3, 1, 3]) * start if start else np.array([-0.5, 0, 0.5])
        values = [value for value in values.tolist() if all(bounds.admits(value) for bounds in place.option.bounds)]
        fit = replace(settings.fit, parameters={key: Range(min=min(values), max=max(values))})
        alone = Parameters(replace(settings, fit=fit))
        try:
            alone.check_movable(0, lambda row, alone=alone: ideal_settings(alone.applied(row), 0))
        except SettingError:
            refused.append(key)
            continue
        model, candidates = ForwardModel(alone, backend, 1 << 28), np.array(values)[:, None]
        ours = [image is None for image in at_once(model, candidates, True)]
        assert ours == [plain(model, row) is None for row in candidates], key
    assert refused == ["layers.0.roughness", *fixed]


def test_a_parameter_is_refused_only_if_no_other_makes_room_for_it():
    particle = gold(SPHERE, **spread("uniform", min=5, max=5, samples=3))
    low, high = (f"{P}.distributions.shape.radius.{end}" for end in ("min", "max"))

    def fit_of(**ranges):
        fit = {"data": np.ones(SHAPE), "parameters": ranges}
        return hpcsuite.fit_model(job(particle, detector=angular(*SHAPE)) | {"fit": fit}, backend="cpu")

    above = {"min": 5, "max": 8}
    assert np.isfinite(fit_of(**{low: above, high: above}).cost([6, 7]))
    with pytest.raises(InputError, match="min cannot vary, since max then must not be below min"):
        fit_of(**{low: above})
    with pytest.raises(InputError, match=r"layers\.0\.roughness belongs to the layer below"):
        fit_of(**{high: above, "layers.0.roughness": {"min": 0, "max": 1}})


@pytest.mark.parametrize("name", APPROXIMATE)
def test_a_search_with_default_numerics_is_close_to_the_plain_model(name, backend):
    assert worst_error(model_of(APPROXIMATE[name], backend), precise=False, count=3) < 0.01


@pytest.mark.parametrize("name", ["spheres", "flat detector", "islands", "spheres on a rough floor"])
def test_an_image_depends_on_neither_its_batch_nor_the_budget(name, backend):
    roomy, tight = (model_of(APPROXIMATE[name], backend, budget) for budget in (1 << 28, 1 << 20))
    candidates = random_candidates(roomy, 7)
    for together, values in zip(at_once(roomy, candidates, False), candidates, strict=True):
        np.testing.assert_array_equal(together, *at_once(tight, values[None], False))


@pytest.mark.parametrize(
    ("particle", "keys", "key", "ends"),
    [
        (gold(SPHERE), DENSE, "P.shape.radius", (12, 13)),
        (gold(CONE, **spread("gaussian", sigma=0.3)), {}, "P.shape.height", (6.5, 10.5)),
        (gold(SPHERE), {"layers": film(30, roughness=9, diffuse=DIFFUSE)}, "layers.1.roughness", (9, 20)),
    ],
)
def test_a_search_ends_where_the_plain_model_does(particle, keys, key, ends, backend):
    """Particles overfill their layer, a tail of cones passes its apex, and an interface grows too rough."""
    keys = keys | {"averaging": None, "detector": angular(*SHAPE, alpha=(0, 0.5))}
    model = model_of(of_particles(particle, ranges={key: (0.1, 20)}, **keys), backend)
    candidates = np.linspace(*ends, 12)[:, None]
    refused = [plain(model, row) is None for row in candidates]
    assert [image is None for image in at_once(model, candidates, False)] == refused
    assert (refused[0], refused[-1]) == (False, True)


@pytest.mark.parametrize("ends", [(0, 0.6), (0, 0.3), (0.1, 120)])
@pytest.mark.parametrize("source", [0, 1])
def test_an_image_keeps_its_own_angle_though_the_jobs_range_has_a_refused_end(ends, source, backend):
    data = [__file__, {"file": __file__, "beam": {"alpha_i": 0.5}}]
    fit = {"data": data, "parameters": {"beam.alpha_i": dict(zip(("min", "max"), ends, strict=True))}}
    settings = GisaxsFit(load_job(job(gold(CYLINDER), detector=angular(*SHAPE)) | {"fit": fit})).settings
    model, view = ForwardModel(Parameters(settings), backend, 1 << 28), View(source, 0, whole(SHAPE))
    images = backend.zeros([2, *SHAPE], np.float64)
    assert model.batched(view, True)
    model.render_all(np.array([[0.2]]), view, True, images[:1], lambda: None)
    model.render(np.array([0.2]), view, True, images[1], lambda: None)
    np.testing.assert_allclose(*backend.download(images), 1e-6)


def test_a_start_that_is_far_too_large_costs_a_search_few_rays_and_little_accuracy(backend):
    size, view = 96, View(0, 0, whole((96, 96)))
    description = islands.fit_job(__file__, list(islands.TRUTH), size, 5)
    description["detector"]["integrate"] = True
    model = ForwardModel(Parameters(GisaxsFit(load_job(description)).settings), backend, 1 << 28)
    truth = np.array([*islands.TRUTH.values()])
    images = backend.zeros([2, size, size], np.float64)
    model.render_all(truth[None], view, False, images[:1], lambda: None)
    model.render(truth, view, True, images[1], lambda: None)
    ours, theirs = backend.download(images) * (1e4 / backend.download(images).max())
    assert ((ours - theirs) ** 2 / (theirs + 1)).sum() < 1
    assert model.bytes_per_candidate(view, False) < 8 * size**2 * (1 + 4)  # under 4 rows of rays for one of pixels


def test_a_generation_takes_as_many_launches_as_one_candidate(backend, monkeypatch):
    model = model_of(EXACT["mixture"], backend)
    launch, kernels = Module.launch, []

    def counted(module, kernel, *others, **keys):
        kernels.append(kernel)
        launch(module, kernel, *others, **keys)

    at_once(model, random_candidates(model, 1), True)
    monkeypatch.setattr(Module, "launch", counted)
    at_once(model, random_candidates(model, 200), True)
    assert kernels == ["find_waves", "find_profiles", "add_structure"]


@pytest.mark.parametrize("keys", [{"rotations": [{"axis": "x", "angle": 30}]}, {"random_orientations": 3}])
def test_what_is_not_covered_is_computed_one_by_one(keys, backend):
    model = model_of(of_particles(gold(CYLINDER) | keys, ranges={"P.scale": (0.5, 2)}), backend)
    view, candidates = View(0, 0, whole(SHAPE)), random_candidates(model, 2)
    images = backend.zeros([2, *SHAPE], np.float64)
    assert model.render_all(candidates, view, True, images, lambda: None).all()
    np.testing.assert_array_equal(backend.download(images), [plain(model, row) for row in candidates])


def test_precise_images_are_never_approximate(backend):
    for name in ("islands", "flat detector", "lying cylinder"):
        assert model_of(APPROXIMATE[name], backend).batched(View(0, 0, whole(SHAPE)), precise=True) is None


def test_the_gauss_rules_are_numpys():
    nodes, weights = np.hstack([np.polynomial.legendre.leggauss(points) for points in range(1, MAX_POINTS + 1)])
    np.testing.assert_allclose(gauss_rules(), np.column_stack([(nodes + 1) / 2, weights / 2]), rtol=0, atol=1e-14)
