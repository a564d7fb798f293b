import numpy as np
import pytest

import cosal
from cosal.core.instances import BareBox
from cosal.formats.groups import find_groups
from cosal.formats.labels import with_labels

LINES = "0 0.25 0.5 0.25 0.5\n1 0.6 0.2 0.9 0.2 0.9 0.8\n"
WANTED = [("cup", (10, 15, 30, 45), True), ("no", (48, 12, 72, 48), False)]


@pytest.fixture
def read(tmp_path, save):
    """Write some files beside two photos, and return each photo's labelled objects."""
    noise = np.random.default_rng(0).integers(256, size=(2, 60, 80, 3), dtype=np.uint8)

    def read(files, labels="set", photos="photos"):
        for name, pixels in zip("ab", noise, strict=True):
            save(pixels, tmp_path / photos / f"{name}.png")
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                save(noise[0], tmp_path / name, quality=95)
            else:
                (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        [group] = with_labels(find_groups([tmp_path / photos]), tmp_path / labels)
        return [
            each.label and [(i.category, tuple(i.box), isinstance(i, BareBox)) for i in each.label.instances]
            for each in group.records
        ]

    return read


def close(found):
    """A polygon's pixels may stop one short of its sharp corners."""
    return len(found) == 2 and all(
        (a[0], a[2]) == (b[0], b[2]) and np.abs(np.subtract(a[1], b[1])).max() <= (not b[2])
        for a, b in zip(found, WANTED, strict=True)
    )


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "\N{BYTE ORDER MARK}" + LINES.replace("\n", "\r\n"),
        "\n" + LINES.replace(" ", "\t").replace("\n", "  \n\n"),
        LINES.replace("\n", " 0.93\n"),
        LINES.replace("0 0.25", "0.0 2.5e-1", 1),
        LINES.replace("0 0.25", "cup .25", 1),
    ],
)
def test_boxes_and_polygons_however_they_were_saved(read, text):
    first, second = read({"set/a.txt": text, "set/classes.txt": "cup\r\nno\r\n", "set/README.txt": "Drawn in 2 days."})
    assert close(first)
    assert second is None


@pytest.mark.parametrize(
    ("files", "labels", "photos"),
    [
        ({"set/labels/train/a.txt": LINES, "set/data.yaml": "names: [cup, no]"}, "set", "set/images/train"),
        ({"set/labels/train/a.txt": LINES, "set/x.yaml": "names:\n  0: cup\n  1: no"}, "set/labels/train", "photos"),
        ({"photos/a.txt": LINES, "photos/classes.txt": "cup\nno"}, "photos", "photos"),
        (
            {
                "set/train/labels/a_png.rf.0123456789abcdef0123.txt": LINES,
                "set/train/images/a_png.rf.0123456789abcdef0123.jpg": None,
                "set/data.yaml": "nc: 2\nnames: ['cup', 'no']",
            },
            "set",
            "photos",
        ),
        (
            {"set/labels/0a1b2c3d-a.txt": LINES, "set/images/0a1b2c3d-a.jpg": None, "set/classes.txt": "cup\nno"},
            "set",
            "photos",
        ),
        (
            {
                "set/obj_train_data/a.txt": LINES,
                "set/obj_train_data/a.jpg": None,
                "set/obj_train_data/b.txt": "",
                "set/obj.names": "cup\nno",
                "set/train.txt": "data/obj_train_data/a.jpg",
            },
            "set",
            "photos",
        ),
    ],
    ids=["ultralytics", "one split", "labelImg", "roboflow", "label studio", "cvat"],
)
def test_each_tools_layout(read, files, labels, photos):
    first, second = read(files, labels, photos)
    assert close(first)
    assert second is None


def test_an_empty_file_says_that_nothing_is_there_and_classes_without_names_keep_their_numbers(read):
    first, second = read({"set/a.txt": LINES, "set/b.txt": ""})
    assert ([each[0] for each in first], second) == (["0", "1"], [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0 20 30 20 30", "line 1: its numbers must run from 0 to 1"),
        (LINES + "0 0.5 0.5", "line 3: expected a class"),
        ("0 0,25 0,5 0,25 0,5", "decimal points"),
        ("0,0.25,0.5,0.25,0.5", "with spaces"),
        ("2 0.25 0.5 0.25 0.5", "class 2 is not among the 2"),
        (LINES.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(cosal.UsageError, match=message):
        read({"set/a.txt": content, "set/classes.txt": "cup\nno"})


def test_our_own_export_comes_back_as_labels(fast, cups, tmp_path, save):
    for index, (pixels, _) in enumerate(cups[:3]):
        save(pixels, tmp_path / "photos" / "cup" / f"{index}.png")
    images = cosal.run(tmp_path / "photos", tmp_path / "out", fast, save="yolo").images
    [group] = with_labels(find_groups([tmp_path / "photos"]), tmp_path / "out" / "yolo")
    for image, record in zip(images, group.records, strict=True):
        assert [(each.category, each.box) for each in record.label.instances] == [("cup", image.instances[0].box)]
