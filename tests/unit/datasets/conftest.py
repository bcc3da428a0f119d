import pytest

from opengrade.core.errors import InputError
from opengrade.datasets import ReadOptions, read_dataset


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    def read(content, name="data.csv", **options):
        return list(read_dataset(save(content, name), ReadOptions(**options)))

    return read


@pytest.fixture
def refusal(read):
    def refusal(content, name="data.csv", **options):
        with pytest.raises(InputError) as caught:
            read(content, name, **options)
        return str(caught.value)

    return refusal
