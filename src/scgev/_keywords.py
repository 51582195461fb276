"""Checks of keyword values."""

from numbers import Integral


def check_choice(name: str, value: object, choices: tuple) -> None:
    """Refuse a value that is not among its choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}.")


def check_count(name: str, value: object, least: int) -> None:
    """Refuse anything but a whole number of at least ``least``."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
