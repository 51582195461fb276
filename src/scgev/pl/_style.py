"""What all plots share."""


def as_typed(text: object) -> str:
    """Escape the user's text, which matplotlib would read as mathematics between dollar signs."""
    return str(text).replace("$", r"\$")
