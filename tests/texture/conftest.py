import pytest

from tests.texture.made_up import examples_in, photographed, rendered, texture_reference, written


@pytest.fixture(scope="session")
def texture_folders(tmp_path_factory):
    """As in the field, the photographs are JPEG and the renders PNG."""
    root = tmp_path_factory.mktemp("texture")
    written(root / "real" / "clear", photographed, range(20), "jpg", quality=92)
    written(root / "synthetic" / "clear", rendered, range(100, 120))
    return root


@pytest.fixture(scope="session")
def own_reference(texture_folders):
    examples = examples_in(texture_folders / "real", texture_folders / "synthetic")
    return texture_reference(texture_folders / "own.safetensors", examples)[0]
