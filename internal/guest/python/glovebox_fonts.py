"""Finds fonts for the characters of a matplotlib label that its own font lacks."""

from __future__ import annotations

import functools
import sys

import glovebox_worker as worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def cover(text: Any) -> None:
    """Adds families to fall back on, which matplotlib does from version 3.6."""
    fonts, families = sys.modules["matplotlib.font_manager"], list(text.get_fontfamily())
    paths = []
    for family in families:
        properties = text.get_fontproperties().copy()
        properties.set_family(family)
        paths.append(fonts.findfont(properties))
    for character in dict.fromkeys("".join(text.get_text().split())):
        if not any(_has(path, character) for path in paths) and (font := _font_with(character)):
            paths.append(font.fname)
            families.append(font.name)
            text.set_fontfamily(families)


def _has(path: str, character: str) -> bool:
    try:
        return bool(sys.modules["matplotlib.font_manager"].get_font(path).get_char_index(ord(character)))
    except (OSError, RuntimeError):  # as for a font of colour bitmaps
        return False


@functools.cache
def _font_with(character: str) -> Any:
    known = sys.modules["matplotlib.font_manager"].fontManager.ttflist
    for font in sorted(known, key=lambda font: (font.style != "normal", "Sans" not in font.name, font.name, font.fname)):
        if not font.name.startswith("Last Resort") and _has(font.fname, character):  # that one has a box for everything
            return font
    worker.report("glyph", str(ord(character)))
    return None
