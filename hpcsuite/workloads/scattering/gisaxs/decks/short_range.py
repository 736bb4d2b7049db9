"""Paracrystals and fluids."""

from hpcsuite.workloads.scattering.gisaxs.decks.cells import Cell
from hpcsuite.workloads.scattering.gisaxs.decks.context import Context, Plain
from hpcsuite.workloads.scattering.gisaxs.decks.tree import Block


def paracrystal_of(context: Context, grain: Block) -> Plain:
    dimensions = grain.choice("dimensions", ("1", "2"), "2" if "xspacing" in grain else "1")
    spacings = [grain.entry(key).block() for key in ("xspacing", "yspacing")[-int(dimensions) :]]
    means = [spacing.number("mean", least=1e-6) for spacing in spacings]
    omegas = [spacing.number("stddev", 0.0, least=0) for spacing in spacings]
    domain = grain.number("domain", 0.0, least=0)
    if 0 < domain < max(means):
        context.note(grain, "domain is left out: it is shorter than the spacing")
    size = {"domain_size": domain} if domain >= max(means) else {}
    if dimensions == "2":
        return {"type": "paracrystal_2d", "a": means[0], "b": means[1], "omega": omegas} | size
    context.note(grain, "the chain along y becomes a radial paracrystal, which has |(q_x, q_y)| in place of q_y")
    return {"type": "radial_paracrystal", "distance": means[0], "omega": omegas[0]} | size


def fluid_of(grain: Block, cell: Cell) -> Plain:
    if [shape["type"] for shape in cell.shapes] != ["sphere"]:
        raise grain.error("is of the type percusyevick, which needs one shape, a sphere")
    return {
        "type": "percus_yevick",
        "radius": cell.shapes[0]["radius"],
        "fraction": grain.number("volfraction"),
        "dimensions": int(grain.choice("dimensions", ("2", "3"), "3")),
    }
