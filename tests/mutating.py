"""Damaging JSON values."""


def swapped(value, chance, oddities):
    """A copy with one part, at any depth, replaced by an oddity."""
    if not value or not isinstance(value, dict | list) or chance.random() < 0.15:
        return chance.choice(oddities)
    copy = value.copy()
    place = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    copy[place] = swapped(copy[place], chance, oddities)
    return copy
