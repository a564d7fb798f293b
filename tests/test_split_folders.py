"""Which of the user's folders are splits and which are classes, and what stands in for photos that are not there."""

import pytest

from cosal import UnreadableImageError, UsageError
from cosal.formats.groups import find_counterparts, find_groups
from cosal.formats.labels import label_files
from cosal.formats.photos import read_photo

# Each layout maps a folder of photos in `ds` to its class and, after a colon, its split.
LAYOUTS = [
    {"train/cat": "cat:train", "val/cat": "cat:val", "val/dog": "dog:val"},
    {"cat/train": "cat:train", "cat/val": "cat:val", "dog/train": "dog:train", "owl": "owl"},
    {"train": "ds:train", "val": "ds:val"},
    {"Train": "ds:train", "Test": "ds:test"},
    {"training_set": "ds:train", "validation": "ds:val", "test-data": "ds:test"},
    {"images/train": "ds:train", "images/val": "ds:val"},
    {"images/train": "ds:train"},
    {"train/images": "ds:train"},
    {"train/images": "ds:train", "valid/images": "ds:val", "test/images": "ds:test"},
    {"train/images/cat": "cat:train", "val/cat/images": "cat:val"},
    {"train2017": "ds:train", "val2017": "ds:val", "unlabeled2017": "unlabeled2017"},
    {"train2017": "ds:train"},
    {"train/cat": "cat:train", "test": "ds:test"},
    {"train/cat": "cat:train", "test/cat": "cat:test", "more": "more"},
    {"train/train": "ds:train", "test/test": "ds:test"},
    {"train/train": "train:train", "val/train": "train:val"},
    {"train/train": "train:train", "train/test": "test:train", "val/train": "train:val"},
    {"cat": "cat", "val/cat": "cat:val"},
    {"cat": "cat", "cat/val": "cat:val"},
    {"bus": "bus", "train": "train", "val/bus": "bus:val", "val/train": "train:val"},
    {"train": "train", "val/train": "train:val"},
    {"Bus": "Bus", "Train": "Train"},
    {"bus": "bus", "train": "train", "test": "test"},
    {"images/bus": "bus", "images/train": "train"},
    {"bus/images": "bus", "train/images": "train", "test/images": "test"},
    {"bus/red": "red", "train/red": "red"},
    {"valid": "valid", "invalid": "invalid"},
    {"Tom": "Tom", "Val": "Val"},
    {"train": "train"},
    {"test/cat": "cat", "test/dog": "dog"},
    {"trains": "trains", "value": "value"},
]


def make(root, folders):
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / folder / "a.jpg").touch()


def found(root, *inputs):
    return {
        record.path.parent.relative_to(root).as_posix(): f"{record.category}:{record.split}".rstrip(":")
        for group in find_groups([root / each for each in inputs or [""]])
        for record in group.records
        if record.path.is_file()
    }


@pytest.mark.parametrize("layout", LAYOUTS, ids="+".join)
def test_folders_are_splits_only_where_they_plainly_are(layout, tmp_path):
    make(tmp_path / "ds", layout)
    assert found(tmp_path / "ds") == layout


@pytest.mark.parametrize(
    ("inputs", "layout"),
    [
        (["train", "val"], {"train": "ds:train", "val": "ds:val"}),
        (["train", "val"], {"train/cat": "cat:train", "val/cat": "cat:val"}),
        (["train/cat", "val/dog"], {"train/cat": "cat:train", "val/dog": "dog:val"}),
        (["train/images", "val/images"], {"train/images": "ds:train", "val/images": "ds:val"}),
        (["train/a.jpg", "val/a.jpg"], {"train": "ds:train", "val": "ds:val"}),
        (["images"], {"images/train": "ds:train", "images/val": "ds:val"}),
        (["images"], {"images": "images"}),
        (["bus", "train"], {"bus": "bus", "train": "train"}),
        (["train"], {"train": "train"}),
        (["train"], {"train/images": "ds"}),
        (["val"], {"val/cat": "cat", "val/dog": "dog"}),
        (["val/cat", "val/dog"], {"val/cat": "cat", "val/dog": "dog"}),
    ],
)
def test_inputs_are_splits_only_beside_each_other(inputs, layout, tmp_path):
    make(tmp_path / "ds", layout)
    assert found(tmp_path / "ds", *inputs) == layout


def test_a_link_to_a_missing_folder_stands_in_for_its_photos(tmp_path):
    make(tmp_path / "in", ["cat", "images"])
    for name in ("dog", "cat/b.jpg", "masks", "old.bak", "skipped"):
        (tmp_path / "in" / name).symlink_to(tmp_path / "drive" / name)
    groups = find_groups([tmp_path / "in"], lambda folder: folder.name == "skipped")
    assert {group.name: [record.path.name for record in group.records] for group in groups} == {
        "cat": ["a.jpg", "b.jpg"],
        "dog": ["dog"],
        "images": ["a.jpg"],
    }
    assert [group.records[0].category for group in groups] == ["cat", "cat", "in"]
    for record in (groups[0].records[1], groups[1].records[0]):
        with pytest.raises(UnreadableImageError, match="it is a link to something that is not there") as caught:
            read_photo(record.source)
        assert not caught.value.lasting
    with pytest.raises(UsageError, match="it is a link to something that is not there"):
        find_groups([tmp_path / "in" / "dog"])


@pytest.mark.parametrize(
    ("link", "layout"),
    [
        ("val", {"train": "ds:train"}),
        ("test", {"train": "train"}),
        ("latest", {"train": "ds:train", "test": "ds:test"}),
        ("val/dog", {"train/cat": "cat:train", "val/cat": "cat:val"}),
    ],
)
def test_a_missing_folder_is_no_split_and_leaves_the_others_as_they_are(link, layout, tmp_path):
    root = tmp_path / "ds"
    make(root, layout)
    (root / link).symlink_to(tmp_path / "drive")
    assert found(root) == layout
    [stand_in] = {group.name: group.records for group in find_groups([root])}[link]
    assert stand_in.split == ""
    assert stand_in.category in {each.partition(":")[0] for each in layout.values()}


def test_a_missing_folder_does_not_disturb_maps_or_labels(tmp_path):
    make(tmp_path, ["cat"])
    (tmp_path / "cat" / "a").symlink_to(tmp_path / "drive")
    assert find_counterparts(["cat/a"], tmp_path, "map") == label_files(tmp_path) == [tmp_path / "cat" / "a.jpg"]
