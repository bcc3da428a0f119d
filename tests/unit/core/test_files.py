import pytest

from opengrade.core.files import replacing


def test_a_write_that_stops_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "answers.csv"
    path.write_bytes(b"old")

    def stopped():
        with replacing(path) as draft:
            draft.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stopped()
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
