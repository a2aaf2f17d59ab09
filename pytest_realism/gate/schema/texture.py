"""The `[texture]` table."""

from pytest_realism.gate.schema.pieces import OPEN_SHARE, SHARE, table

TEXTURE = table(
    {
        "tau": OPEN_SHARE,
        "reliability": table(dict.fromkeys(("glcm", "lbp", "dct", "hamec"), SHARE)),
    }
)
