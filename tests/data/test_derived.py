import pytest

from tfdata_course import data, folders


@pytest.fixture
def writes(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDATA_COURSE_CACHE", str(tmp_path))
    return []


def build(writes):
    def write(folder):
        writes.append(folder)
        (folder / "cats").mkdir()
        (folder / "cats" / "1.jpg").write_bytes(b"whiskers")

    return data.derived_folder("photos", write) / "cats" / "1.jpg"


def test_an_intact_folder_is_built_once(writes):
    assert build(writes) == build(writes)
    assert len(writes) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(b"whisk"),
        lambda file: (folders.cache() / "photos.sizes.json").write_text("{"),
        lambda file: (folders.cache() / "photos.sizes.json").unlink(),
    ],
)
def test_a_damaged_folder_is_built_again(writes, damage):
    damage(build(writes))
    assert build(writes).read_bytes() == b"whiskers"
    assert len(writes) == 2
