"""From a deck's file to the text of a job."""

import re
from pathlib import Path
from typing import NamedTuple

from hpcsuite.job.nodes import Origin
from hpcsuite.workloads.scattering.gisaxs.decks.checking import settings_of
from hpcsuite.workloads.scattering.gisaxs.decks.context import Context
from hpcsuite.workloads.scattering.gisaxs.decks.fitting import Translation, with_fit
from hpcsuite.workloads.scattering.gisaxs.decks.hig_syntax import ROOT, parse_hig
from hpcsuite.workloads.scattering.gisaxs.decks.hig_tokens import Tokens
from hpcsuite.workloads.scattering.gisaxs.decks.job_text import job_text
from hpcsuite.workloads.scattering.gisaxs.decks.simulation import note_unread, simulation_of
from hpcsuite.workloads.scattering.gisaxs.decks.sources import read_deck_text
from hpcsuite.workloads.scattering.gisaxs.decks.tree import Block
from hpcsuite.workloads.scattering.gisaxs.decks.yaml_form import parse_yaml_form
from hpcsuite.workloads.scattering.gisaxs.fit.settings import FitSettings
from hpcsuite.workloads.scattering.gisaxs.settings import Settings

_HIG_START = re.compile(r"(?:\s++|#.*+)*+\w++(?:\s++|#.*+)*+=")
_YAML_KEY = re.compile(rf"""(?m)^[ \t{{]*+["']?(?:{ROOT}|workload)["']?[^\S\n]*+:""")


class Imported(NamedTuple):
    text: str
    notices: list[str]
    """What could not be carried over, or was changed on purpose."""


def import_deck(path: Path, folder: Path) -> Imported:
    """The job's paths start at `folder`."""
    context = Context(deck := read_deck(path))
    fitting = deck.find("fitting")
    translation = with_fit(context, fitting.block()) if fitting else Translation(simulation_of(context))
    note_unread(context)
    settings_of(context, translation.job, FitSettings if "fit" in translation.job else Settings)
    notices = sorted(context.notices.items(), key=lambda notice: (notice[1].label, notice[1].line or 0))
    comments = [f"- {Path(origin.label).name}:{origin.line}: {text}" for text, origin in notices]
    heading = f"From the HipGISAXS deck {path.name}. Energies are in keV. Changed or left out:"
    told = [str(origin.error(text)) for text, origin in notices]
    return Imported(job_text(translation, [heading, *comments], folder), told)


def read_deck(path: Path) -> Block:
    """Its content tells the form."""
    origin = Origin(str(path), path.parent)
    text, origin = read_deck_text(path, origin), origin._replace(line=1)
    if not _HIG_START.match(text) and _YAML_KEY.search(text):
        return parse_yaml_form(text, origin)
    return parse_hig(Tokens(path).of(text, origin))
