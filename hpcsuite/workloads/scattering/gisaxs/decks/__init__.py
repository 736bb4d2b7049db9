"""HipGISAXS decks, turned into gisaxs jobs. Written from a description of the format alone."""

from hpcsuite.workloads.scattering.gisaxs.decks.importing import Imported, import_deck

__all__ = ["Imported", "import_deck"]
