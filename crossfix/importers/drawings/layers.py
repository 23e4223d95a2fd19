"""Guessing from the names of a drawing's layers which hold walls, and of what."""

import re

from crossfix.fusion_server.editing.drawings import LayerMaterial
from crossfix.importers.drawings.drawing import Drawing
from crossfix.shared.site.building import Material

#: Whole words, in the national standards' English and a few other languages. Compounds end in their noun.
_WALL = (
    r".*walls?|walls?(ext|int|lines?)|walling|partitions?|glaz(ed|ing)?|.*(wand|wände|waende|wanden)|mauer(n|werk)?"
    r"|mur[soi]?|muros|muur|muren|pared(es?)?|cloisons?|.*vägg(ar)?|.*vegg(er)?"
)
_NOT_WALL = (
    r"doors?|furn(iture|ishings?)?|dims?|dimensions?|texts?|anno(tations?)?|hatch(es|ing)?|patt(erns?)?|grid(s|lines?)?"
    r"|iden|openings?"
)
_MATERIALS: dict[Material, str] = {
    "glass": r"glass?(walls?|wand|wände)?|glaz(ed|ing)?|windows?",
    "plasterboard": r"drywalls?|plasterboard|gypsum|studs?",
    "concrete": r"conc|concrete(walls?)?|.*b[eé]ton.*",
    "brick": r"brick(s|work|walls?)?|masonry|mauerwerk|ext(erior|ernal)?(walls?)?|walls?ext",
    "metal": r"metal|steel",
    "wood": r"wood(en)?|plywood|timber",
}


def guess_materials(drawing: Drawing) -> dict[str, LayerMaterial]:
    """Take the layers that are named as walls or, if none is, all that are not named as something else."""
    known = drawing.is_wall
    possible = [name for name in drawing.layers if known.get(name, not _has_word(name, _NOT_WALL))]
    walls = [name for name in possible if name in known or _has_word(name, _WALL)]
    return {name: _guess_material(name) for name in walls or possible}


def _guess_material(layer: str) -> LayerMaterial:
    return next((material for material, words in _MATERIALS.items() if _has_word(layer, words)), "by thickness")


def _has_word(name: str, pattern: str) -> bool:
    """Words are parted by anything but letters, and by a capital that follows a small letter."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return any(re.fullmatch(pattern, word) for word in words)
