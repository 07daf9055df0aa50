import pytest

from service.readers import ReadOptions, read_file
from tests.service.files import DEFAULT_LIMITS


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("uploads") / "upload"

    def read(content, media_type=None, limits=DEFAULT_LIMITS, **options):
        path.unlink(missing_ok=True)  # earlier tables may still map it
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, media_type, ReadOptions(**options), limits)

    return read
