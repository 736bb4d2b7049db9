import numpy as np
import pytest

from hpcsuite.job import load_job
from tests.job.settings import FILM, EvenAxis, Film, Layer, Sphere, film, refusal


def test_values_are_yaml_and_the_last_wins():
    settings = film(FILM, ["q=[0, 1 1/A]", "top=3", "top = all", "shape=null", "layers[1].thickness=5 A"])
    assert (settings.q, settings.top, settings.shape, settings.layers[1].thickness) == ((0, 10), "all", None, 0.5)


def test_null_turns_a_setting_off_or_else_gives_its_default():
    settings = film(FILM, ["top=null", "layers=null", "tilt=~"])
    assert (settings.top, settings.layers, settings.tilt) == (None, (), 0)


def test_missing_mappings_and_next_items_are_created():
    settings = film("top: 1", ["shape.type=sphere", "shape.radius=2", "layers.0.material=a", "layers.1.material=b"])
    assert settings.shape == Sphere(radius=2)
    assert settings.layers == (Layer(material="a"), Layer(material="b"))


def test_index_into_a_list_of_one():
    assert film("layers: {material: a}", ["layers.0.thickness=1"]).layers == (Layer(material="a", thickness=1),)


def test_key_that_holds_dots():
    settings = film("fit: {layers.1.thickness: {min: 1, max: 2}}", ["fit.layers.1.thickness.max=9"])
    assert settings.fit == {"layers.1.thickness": EvenAxis(min=1, max=9)}


def test_aliases_keep_their_value():
    settings = film("layers: [&a {material: {delta: 1}}, *a, {<<: *a}]", ["layers.0.material.delta=2"])
    assert [layer.material.delta for layer in settings.layers] == [2, 1, 1]


def test_python_overrides_leave_the_source_alone():
    source = {"q": {"min": 0, "max": 1}}
    assert load_job(source, {"q.points": np.int32(4)}).decode(Film).q.points == 4
    assert source == {"q": {"min": 0, "max": 1}}
    assert refusal(film, FILM, {"q.points": 0}) == "override q.points: q.points must be at least 1, got 0"


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("q.points=0", "q.points must be at least 1, got 0"),
        ("q.max=-2", "q.max must not be below min"),
        ("q.pionts=4", "q.pionts is not a known key; did you mean points?"),
        ("shap.radius=4", "shap is not a known key; did you mean shape?"),
        ("q.points=", "q.points has no value; it must be a whole number"),
        ("q.points", "expected key=value, such as q.y.points=256"),
        ("q..points=1", "the key must be names joined by dots, such as q.y.points"),
        ("q=[1, 2", "the [ on this line lacks a comma or its closing ]"),
        ("layers.7.thickness=1", "layers has no item 7; it has 3, counted from 0"),
        ("layers.thickness=1", "layers is a list, so it needs an index counted from 0, got thickness"),
        ("tilt.max=1", "tilt is a single value, so it has no key max; set all of tilt"),
    ],
)
def test_wrong_override(override, cause):
    assert refusal(film, FILM, [override]) == f"--set {override}: {cause}"
