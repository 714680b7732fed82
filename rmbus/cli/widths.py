"""Text measured in a terminal's columns. `rich` can do this too, but loading it would slow `rmbus ps` down."""

import unicodedata


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_width_of_character, text))


def padded(text: str, width: int) -> str:
    return text + " " * (width - width_of(text))


def wrapped(text: str, width: int) -> list[str]:
    """Lines break at spaces. Only a word that no line could hold is cut."""
    if width_of(text) <= width:
        return [text]
    lines: list[str] = []
    for word in text.split():
        if lines and width_of(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines += _pieces(word, width)
    return lines or [""]


def _pieces(word: str, width: int) -> list[str]:
    pieces, used = [""], 0
    for character in word:
        needed = _width_of_character(character)
        if used and used + needed > width:
            pieces.append("")
            used = 0
        pieces[-1] += character
        used += needed
    return pieces


def _width_of_character(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):  # Accents and joiners take no room of their own.
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
