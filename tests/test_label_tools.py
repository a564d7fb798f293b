"""Labels as Label Studio, Roboflow, CVAT and X-AnyLabeling export them land on the right photo, or on none."""

import shutil

import cv2
import numpy as np
import pytest
from test_label_files import CAT, CORNERS, DOG, PHOTO, SHAPE, labelme, runs, write_json

from cosal import UsageError
from cosal.core.maps import jaccard, resize_mask
from cosal.formats.groups import find_groups
from cosal.formats.labels import with_labels

HASH = "0123456789abcdef" * 2
SQUARE = (200, 200)


@pytest.fixture
def labelled(tmp_path, save):
    """Make these photos, and return those that the labels reach when the first one's top folder is the input."""

    def labelled(photos, labels, *chosen, top=None):
        for name in photos:
            save(PHOTO, tmp_path / name)
        groups = with_labels(find_groups([tmp_path / (top or photos[0].partition("/")[0])]), tmp_path / labels, chosen)
        return {record.file_name: record for group in groups for record in group.records if record.label}

    return labelled


def one_dog(file_name, shape=SHAPE, **more):
    """Return COCO with Roboflow's unused parent category and CVAT's crowd flag."""
    segmentation = runs(resize_mask(DOG, shape)) | {"size": shape}
    return {
        "images": [{"id": 0, "file_name": file_name, "height": shape[0], "width": shape[1], **more}],
        "categories": [{"id": 0, "name": "pets", "supercategory": "none"}, {"id": 1, "name": "dog"}],
        "annotations": [{"id": 0, "image_id": 0, "category_id": 1, "segmentation": segmentation, "iscrowd": 1}],
    }


@pytest.mark.parametrize(
    ("photos", "file_name", "right"),
    [
        (["cups/a.png"], "images/cb0618f6-a.png", "a.png"),
        (["cups/a.png"], "images/cb0618f6__a.png", "a.png"),
        (["cups/a.png"], "..\\..\\label-studio\\media\\upload\\4\\cb0618f6-a.png", "a.png"),
        (["in/cups/my a (1).png", "in/cups/my a.png"], "images\\cb0618f6-my_a_1.png", "cups/my a (1).png"),
        (["in/cups/my a.png", "in/dogs/my a.png"], "/data/local-files/?d=dogs/my%20a.png", "dogs/my a.png"),
        (["cups/a.png", "cups/cb0618f6-a.png"], "images/cb0618f6-a.png", "cb0618f6-a.png"),
        (["cups/a.png", "cups/a.jpg"], f"a_png.rf.{HASH}.jpg", "a.png"),
        (["cups/a v1.2.jpg"], f"a-v1-2_JPG.rf.{HASH}.jpg", "a v1.2.jpg"),
        ([f"cups/a_png.rf.{HASH}.jpg", "cups/a.png"], f"a_png.rf.{HASH}.jpg", f"a_png.rf.{HASH}.jpg"),
        (["cups/a.png"], "/home/ann/Cups/a.png", "a.png"),
        (["cups/a.png"], "C:\\Users\\ann\\images\\a.png", "a.png"),
        (["cups/a.png"], "train2017/a.png", "a.png"),
        (["photos/a.png"], "/mnt/monday/a.png", "a.png"),
        (["in/a.png", "in/cups/a.png"], "a.png", "a.png"),
        (["in/a.png", "in/cups/a.png"], "/mnt/cups/a.png", "cups/a.png"),
        (["in/a.png", "in/cups/a.png"], "/mnt/in/a.png", "a.png"),
        (["in/train/cups/a.png", "in/val/cups/a.png"], "set/val/cups/a.png", "val/cups/a.png"),
    ],
)
def test_a_tools_name_finds_its_photo(photos, file_name, right, labelled, tmp_path):
    write_json(tmp_path / "labels.json", one_dog(file_name))
    [(name, record)] = labelled(photos, "labels.json").items()
    assert (name, record.category, np.array_equal(record.label.mask(SHAPE), DOG)) == (right, "dog", True)


@pytest.mark.parametrize(
    ("photos", "top", "file_name"),
    [
        (["cups/a.png"], None, "dogs/a.png"),
        (["cups/a.png"], None, "C:\\data\\dogs\\a.png"),
        (["cups/a.png"], None, "dogs/images/a.png"),
        (["cups/a.png"], None, "dogs/cb0618f6-a.png"),
        (["cups/images/a.png"], "cups/images", "dogs/images/a.png"),
        (["002/a.png"], None, "001/a.png"),
        (["val/cups/a.png"], "val/cups", "train/cups/a.png"),
        (["in/cups/a.png"], None, "dogs/a.png"),
        (["in/north/cups/a.png"], None, "south/cups/a.png"),
        (["photos/a.png", "photos/dogs/b.png"], None, "dogs/a.png"),
        (["cups/a.png"], None, "20240131-a.png"),
        (["cups/a.png"], None, "a.001"),
        (["in/cups/a.png", "in/dogs/a.png"], None, "images/cb0618f6-a.png"),
        (["cups/a b.png", "cups/a_b.png"], None, "cb0618f6-a_b.png"),
    ],
)
def test_a_name_that_may_be_another_photos_is_refused(photos, top, file_name, labelled, tmp_path):
    write_json(tmp_path / "labels.json", one_dog(file_name))
    with pytest.raises(UsageError, match=r"labels\.json \(.*\) (matches no photo|could be for)"):
        labelled(photos, "labels.json", top=top)


def test_a_coco_file_in_a_groups_folder_is_for_that_group(labelled, tmp_path):
    write_json(tmp_path / "labels/dogs/all.json", one_dog("a.png"))
    with pytest.raises(UsageError, match="matches no photo"):
        labelled(["in/cups/a.png", "in/dogs/b.png"], "labels")
    assert list(labelled(["in/dogs/a.png"], "labels")) == ["dogs/a.png"]


@pytest.mark.parametrize(
    ("file", "file_name", "copies"),
    [
        ("result.json", "images/cb0618f6-a.jpg", ["images/cb0618f6-a.jpg", "images/ab0618f6-other.jpg"]),
        ("annotations/instances_default.json", "a.jpg", ["images/default/a.jpg", "images/default/other.jpg"]),
        ("valid/_annotations.coco.json", f"a_jpg.rf.{HASH}.jpg", [f"valid/a_jpg.rf.{HASH}.jpg"]),
    ],
)
def test_a_whole_export_with_its_copies_of_the_photos(file, file_name, copies, labelled, tmp_path, save):
    write_json(tmp_path / "export" / file, one_dog(file_name))
    for copy in copies:
        save(PHOTO, tmp_path / "export" / copy, quality=60)
    assert list(labelled(["train/a.jpg"], "export")) == ["a.jpg"]
    save(PHOTO[:, ::-1].copy(), tmp_path / "export" / copies[0])
    with pytest.raises(UsageError, match=r"was drawn on .*flipped"):
        labelled(["train/a.jpg"], "export")


def test_roboflow_keeps_the_original_name(labelled, tmp_path):
    write_json(tmp_path / "labels.json", one_dog(f"-_jpg.rf.{HASH}.jpg", extra={"name": "犬.jpg"}))
    assert list(labelled(["in/犬.jpg", "in/猫.jpg"], "labels.json")) == ["犬.jpg"]


def test_a_stretched_export_counts_only_where_its_photo_shows_that_it_is_one(labelled, tmp_path, save):
    name = f"a_jpg.rf.{HASH}.jpg"
    write_json(tmp_path / "export/train/_annotations.coco.json", one_dog(name, SQUARE))
    with pytest.raises(UsageError, match=r"200 x 200, another shape.*Roboflow"):
        labelled(["in/a.jpg"], "export")
    save(np.pad(cv2.resize(PHOTO, (200, 150)), ((25, 25), (0, 0), (0, 0))), tmp_path / "export/train" / name)
    with pytest.raises(UsageError, match="padded"):
        labelled(["in/a.jpg"], "export")
    save(cv2.resize(PHOTO, SQUARE), tmp_path / "export/train" / name)
    [dog] = labelled(["in/a.jpg"], "export")["a.jpg"].label.instances
    assert np.array_equal(dog.mask, DOG)


def test_roboflows_masks_and_their_class_names(labelled, tmp_path, save):
    stem = tmp_path / "export/train" / f"a_jpg.rf.{HASH}"
    save(cv2.resize(PHOTO, SQUARE), stem.with_name(f"{stem.name}.jpg"))
    numbers = cv2.resize((2 * DOG + CAT).astype(np.uint8), SQUARE, interpolation=cv2.INTER_NEAREST_EXACT)
    save(numbers, stem.with_name(f"{stem.name}_mask.png"))
    (stem.parent / "_classes.csv").write_text("Pixel Value, Class\n0, background\n1, cat\n2, dog\n")
    assert labelled(["in/pets/a.jpg"], "export")["pets/a.jpg"].label.categories == {"cat", "dog"}
    for chosen in ("Dog", "2"):
        record = labelled(["in/pets/a.jpg"], "export", chosen)["pets/a.jpg"]
        assert (record.category, jaccard(record.label.mask(SHAPE), DOG) > 0.97) == ("dog", True)


@pytest.mark.parametrize("background", [(0, 0, 0), (0, 128, 0)])
@pytest.mark.parametrize("given", ["export", "export/SegmentationClass"])
def test_cvats_masks_and_their_class_names(given, background, labelled, tmp_path, save):
    export = tmp_path / "export"
    for name, mask, colour in (("a", DOG, (250, 50, 83)), ("b", CAT, (51, 221, 255))):
        save(np.where(mask[..., None], colour, background).astype(np.uint8), export / f"SegmentationClass/{name}.png")
    shutil.copytree(export / "SegmentationClass", export / "SegmentationObject")
    save(PHOTO, export / "JPEGImages/a.jpg", quality=50)
    lines = ["# label:color_rgb:parts:actions", "background:{},{},{}::".format(*background)]
    (export / "labelmap.txt").write_text("\r\n".join([*lines, "dog:250,50,83::", "cat:51,221,255::"]))
    assert [each.label.categories for each in labelled(["in/a.jpg", "in/b.jpg"], given).values()] == [{"dog"}, {"cat"}]
    found = labelled(["in/a.jpg", "in/b.jpg"], given, "dog")
    assert np.array_equal(found["a.jpg"].label.mask(SHAPE), DOG)
    assert (found["b.jpg"].category, found["b.jpg"].label.shows_object) == ("dog", False)


def test_label_studios_brush_masks_name_no_photo(labelled, tmp_path, save):
    save(DOG, tmp_path / "export/task-1-annotation-1-by-1-tag-dog-0.png")
    with pytest.raises(UsageError, match=r"task-1.*export them as COCO"):
        labelled(["in/1.jpg"], "export")


@pytest.mark.parametrize("kind", ["rectangle", "rotation", "quadrilateral", "cuboid"])
def test_x_anylabelings_shapes(kind, labelled, tmp_path):
    points = CORNERS + [[40, 20], [70, 20], [70, 60], [40, 60]] * (kind == "cuboid")
    shape = {"label": "dog", "shape_type": kind, "points": points, "score": None, "group_id": None, "direction": 0}
    write_json(tmp_path / "labels/a.json", labelme(shape))
    assert np.array_equal(labelled(["in/a.jpg"], "labels")["a.jpg"].label.mask(SHAPE), DOG)


def test_a_labelme_file_that_was_drawn_on_another_photo_is_refused(labelled, tmp_path, save):
    save(np.roll(PHOTO, 40, axis=1), tmp_path / "dogs/a.jpg")
    write_json(
        tmp_path / "labels/a.json", labelme({"label": "dog", "points": CORNERS}) | {"imagePath": "../dogs/a.jpg"}
    )
    with pytest.raises(UsageError, match=r"a\.json was drawn on .*dogs"):
        labelled(["cups/a.jpg"], "labels")
