import pytest


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """Write text or bytes to a file, and return its path."""
    folder = tmp_path_factory.mktemp("files")

    def write(content, name="data.csv", encoding="utf-8"):
        path = folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write
