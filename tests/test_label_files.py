"""Labels as people have them."""

import base64
import json
import shutil
import tracemalloc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_masks

from cosal import UsageError
from cosal.core.instances import BareBox, Instance
from cosal.core.maps import from_png, jaccard, resize_mask, to_png
from cosal.formats.coco import read_coco
from cosal.formats.groups import find_groups
from cosal.formats.labels import LabelReader, label_files, with_label_categories, with_labels

SHAPE = (96, 128)
DOG, CAT = np.zeros((2, *SHAPE), bool)
DOG[16:64, 32:80], CAT[72:90, 90:120] = True, True
CORNERS = [[32, 16], [79, 16], [79, 63], [32, 63]]
LOWER = np.arange(96)[:, None] > np.full(128, 30)
BORDERED = cv2.dilate(DOG.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
PHOTO = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8), SHAPE[::-1])


@pytest.fixture
def read(tmp_path, save):
    """The labels that the photos get, by name."""
    for name in ("pets/Rex é.jpg", "pets/b.jpg", "twins/a.jpg", "twins/a.png"):
        save(PHOTO, tmp_path / "in" / name)

    def read(labels=tmp_path / "labels", *chosen):
        records = [
            record for group in with_labels(find_groups([tmp_path / "in"]), labels, chosen) for record in group.records
        ]
        return {record.name: resize_mask(from_png(record.label.png) > 0, SHAPE) for record in records if record.label}

    return read


def paletted(indices, first=(0, 0, 0)):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette([*first, 128, 0, 0, 0, 128, 0] + [224, 224, 192] * 253)
    return image


def painted(colour, backdrop):
    return np.where(DOG[..., None], colour, backdrop).astype(np.uint8)


def box(label, left, top, right, bottom, **more):
    return {"label": label, "shape_type": "rectangle", "points": [[left, top], [right - 1, bottom - 1]], **more}


def write_json(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, ensure_ascii=False), encoding)
    return path


def labelme(*shapes):
    return {"shapes": list(shapes), "imagePath": "..\\elsewhere.jpg", "imageHeight": 96, "imageWidth": 128}


def coco(*annotations, file_name="pets/b.jpg"):
    images = [
        {"id": n, "file_name": name, "height": 96, "width": 128} for n, name in enumerate([file_name, "twins/a.jpg"])
    ]
    categories = [{"id": 7, "name": "dog"}, {"id": 8, "name": "cat"}]
    rows = [{"image_id": 0, "category_id": category, "segmentation": each} for category, each in annotations]
    return {"images": images, "categories": categories, "annotations": rows}


def runs(mask):
    return {"size": SHAPE, "counts": coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()}


STORED = {
    "Rex é.png": DOG * np.uint8(255),
    "REX E\u0301.PNG": DOG * np.uint8(1),
    "Rex é.jpg.png": DOG * np.uint8(15),
    "Rex é.gif": paletted(DOG),
    "Rex é.bmp": DOG[..., None] * np.array([0, 200, 90], np.uint8),
    "Rex é.jpg": DOG * np.uint8(255),
    "Rex é.jpeg": DOG[..., None] * np.array([255, 0, 0], np.uint8),
    "Rex é.webp": np.dstack([PHOTO, DOG * np.uint8(255)]),
    "Rex é.tif": DOG[::2, ::2] * np.uint16(65535),
    "Rex É.png": np.dstack([PHOTO, DOG * np.uint8(102)]),
    "REX é.png": Image.frombytes("P", SHAPE[::-1], DOG.tobytes()),
    "rEX é.png": paletted(DOG, first=(255, 255, 255)),
    "reX é.png": np.dstack([DOG * np.uint8(255)] * 3 + [np.pad(np.full((96, 127), 255, np.uint8), ((0, 0), (1, 0)))]),
    "REx é.png": DOG * np.uint16(1000),
    "rEx é.png": cv2.resize(DOG * np.uint8(76), None, fx=3, fy=3),
    "rex é.png": cv2.GaussianBlur(DOG.repeat(3, 0).repeat(3, 1) * np.uint8(255), (0, 0), 1.5),
}


@pytest.mark.parametrize("name", STORED)
def test_a_mask_is_the_same_however_it_is_saved(name, read, tmp_path, save):
    save(STORED[name], tmp_path / "labels" / "pets" / name)
    (tmp_path / "labels" / "notes.txt").write_text("BM is how a bitmap starts")
    [(found, mask)] = read().items()
    assert (found, np.count_nonzero(mask != DOG) <= 4) == ("pets/Rex é", True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "shape",
    [
        {"points": CORNERS},
        {"shape_type": "rectangle", "points": [[79.0, 63], [32, 16]]},
        {"shape_type": "mask", "points": CORNERS[::2], "mask": base64.b64encode(to_png(DOG[16:64, 32:80])).decode()},
    ],
)
def test_labelme_files_beside_the_photos_or_their_copies(shape, encoding, read, tmp_path):
    write_json(tmp_path / "in" / "pets" / "b.json", labelme({"label": "chien é", **shape}), encoding)
    write_json(tmp_path / "in" / "pets" / "Rex é.json", labelme())
    for folder in (tmp_path / "in", shutil.copytree(tmp_path / "in", tmp_path / "copy")):
        found = read(folder)
        assert (len(found), np.array_equal(found["pets/b"], DOG), found["pets/Rex é"].any()) == (2, True, False)


@pytest.mark.parametrize("file_name", ["pets/b.jpg", "b.jpg", "C:\\data\\pets\\B.JPG"])
@pytest.mark.parametrize("segmentation", [runs(DOG), [[32, 16, 80, 16, 80, 64, 32, 64]]])
def test_a_coco_file_labels_only_the_photos_that_it_annotates(file_name, segmentation, read, tmp_path):
    file = write_json(tmp_path / "labels" / "instances.json", coco((7, segmentation), file_name=file_name))
    for source in (file, file.parent):
        [(name, mask)] = read(source).items()
        assert (name, np.array_equal(mask, DOG)) == ("pets/b", True)


SEVERAL = {
    "palette": ("b.png", paletted(DOG + 2 * CAT), "1"),
    "numbers": ("b.png", (12 * DOG + 8 * CAT).astype(np.uint8), "12"),
    "numbers and void": ("b.png", (12 * DOG + 255 * CAT).astype(np.uint8), "12"),
    "a larger void": ("b.png", np.where(DOG, 5, 255 * LOWER).astype(np.uint8), "5"),
    "nothing but void around": ("b.png", np.where(DOG, 5, 255).astype(np.uint8), "5"),
    "a high number and void": ("b.png", np.where(DOG, 250, 255 * LOWER).astype(np.uint8), "250"),
    "a border of void": ("b.png", np.where(DOG, 200, 255 * BORDERED).astype(np.uint8), "200"),
    "16 bits": ("b.png", (3 * DOG + 1000 * CAT).astype(np.uint16), "3"),
    "16 bits and void": ("b.png", np.where(DOG, 5, 65535 * LOWER).astype(np.uint16), "5"),
    "16-bit neighbours": ("b.tif", (26001 * DOG + 26002 * CAT).astype(np.uint16), "26001"),
    "32 bits": ("b.tif", (70000 * DOG + 2 * CAT).astype(np.int32), "70000"),
    "negative void": ("b.tif", np.where(DOG, 7, -1 * LOWER).astype(np.int32), "7"),
    "floating point": ("b.tif", (3 * DOG + 1000 * CAT).astype(np.float32), "3"),
    "red on white": ("b.png", painted((255, 0, 0), (255, 255, 255)), "#ff0000"),
    "nearly white on white": ("b.png", painted((240, 240, 250), (255, 255, 255)), "#f0f0fa"),
    "greys": ("b.png", (128 * DOG + 255 * CAT).astype(np.uint8), "128"),
    "colours": ("b.png", np.dstack([DOG, CAT, 0 * CAT]).astype(np.uint8) * 255, "#FF0000"),
    "layer": ("b.png", np.dstack([DOG, CAT, 0 * CAT, DOG | CAT]).astype(np.uint8) * 255, "#FF0000"),
    "red numbers": ("b.png", np.dstack([2 * DOG + CAT, 0 * CAT, 0 * CAT]).astype(np.uint8), "2"),
    "labelme": (
        "b.json",
        labelme({"label": "dog", "points": CORNERS}, {"label": "cat", "points": [[0, 0], [5, 0], [5, 5]]}),
        "dog",
    ),
    "coco": ("all.json", coco((7, runs(DOG)), (8, runs(CAT))), "dog"),
}


CLEAR = {
    "palette": "2",
    "numbers": "8",
    "16 bits": "1000",
    "16-bit neighbours": "26002",
    "32 bits": "2",
    "floating point": "1000",
    "colours": "#00ff00",
    "layer": "#00ff00",
    "red numbers": "1",
    "labelme": "cat",
    "coco": "cat",
}
"""These leave no doubt about what is a class. Each has its second one's name."""


@pytest.mark.parametrize("kind", SEVERAL)
def test_several_classes_are_all_read_or_one_is_chosen(kind, read, tmp_path, save):
    name, content, dog = SEVERAL[kind]
    path = tmp_path / "labels" / "pets" / name
    write_json(path, content) if name.endswith("json") else save(content, path)
    if kind in CLEAR:
        groups = with_labels(find_groups([tmp_path / "in"]), tmp_path / "labels")
        [label] = [record.label for group in groups for record in group.records if record.label]
        assert label.categories == {dog.lower(), CLEAR[kind]}
        assert np.array_equal(label.mask(SHAPE, dog.lower()), DOG)
    else:
        with pytest.raises(UsageError, match=rf"(?i){name}.*several classes.*{dog}.*--label-class"):
            read()
    assert np.array_equal(read(tmp_path / "labels", dog)["pets/b"], DOG)
    with pytest.raises(UsageError, match="no label has the class 99"):
        read(tmp_path / "labels", dog, "99")


def test_a_void_is_no_class_once_the_labels_show_several(tmp_path, save, read):
    save(np.where(DOG, 5, 255 * LOWER).astype(np.uint8), tmp_path / "labels/pets/b.png")
    save((7 * CAT).astype(np.uint8), tmp_path / "labels/pets/Rex é.png")
    labels = [each.label for each in with_labels(find_groups([tmp_path / "in"]), tmp_path / "labels")[0].records]
    assert [each.categories for each in labels] == [{"7"}, {"5"}]
    assert np.array_equal(read()["pets/b"], DOG)


def test_compressed_classes_are_still_told_apart(read, tmp_path, save):
    save(SEVERAL["colours"][1], tmp_path / "labels" / "pets" / "b.jpg")
    with pytest.raises(UsageError, match="several classes") as error:
        read()
    code = str(error.value).partition("(")[2][:7]
    assert jaccard(read(tmp_path / "labels", code)["pets/b"], DOG) > 0.98


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"pets/c.png": DOG}, r"c\.png matches no photo"),
        ({"b.png": DOG}, r"b\.png matches no photo"),
        ({"pets/b.png": DOG[:, :100]}, r"b\.png is 100 x 96, another shape"),
        ({"pets/b.png": DOG.T.copy()}, "on its side"),
        ({"pets/b.png": PHOTO[::-1].copy()}, r"b\.png.*looks like a photo"),
        ({"pets/b.png": DOG, "pets/b.bmp": DOG}, "two labels"),
        ({"twins/a.png": DOG}, r"a\.png could be for"),
        ({"pets/b.png": b"no picture"}, r"b\.png: damaged"),
        ({"pets/b.json": b"{"}, r"b\.json cannot be read"),
        ({"pets/b.json": {"shapes": [{"label": "dog"}]}}, r"b\.json: shapes\.0\.points"),
        ({"pets/b.json": labelme({"label": "dog", "shape_type": "point", "points": [[1, 1]]})}, "no area"),
        ({"pets/b.png": (DOG + 2 * CAT).astype(np.uint8), "pets/Rex é.png": DOG}, r"é\.png names no class"),
        ({"all.json": coco((7, {"size": SHAPE, "counts": "55"}))}, "cannot be drawn"),
        ({"all.json": coco((7, [[0.25, 0.2, 0.6, 0.2, 0.6, 0.7]]))}, r"all\.json.*from 0 to 1"),
        ({"all.json": coco((7, runs(DOG)), (7, [[0.3, 0.2, 1.01, 0.2, 0.6, 0.7]]))}, "from 0 to 1"),
        ({"pets/b.json": labelme({"label": "dog", "points": [[0, 0], [1, 0], [1, 1]]})}, r"b\.json.*from 0 to 1"),
        ({"pets/b.json": labelme(box("dog", 0.2, 0.2, 1.7, 1.7))}, "from 0 to 1"),
        ({"pets/b.json": labelme(box("dog", 200, 200, 300, 300))}, "no area in the photo"),
        ({"pets/b.json": labelme(box("dog", 5, 5, 6, 6))}, "no area"),
        ({"pets/b.json": labelme(box("dog", 5, 5, 9, 9, shape_type="blob"))}, "'blob' is unknown"),
        ({"all.json": coco((7, [[1, 1, 50, 1, 50, 50, 1]]))}, "an x without a y"),
        ({"pets/b.jpg": (DOG + 2 * CAT).astype(np.uint8)}, r"b\.jpg: lossy.*PNG"),
        ({"pets/b.jpg": np.where(DOG, 5, 255 * LOWER).astype(np.uint8)}, r"b\.jpg: lossy.*PNG"),
        ({"pets/b.webp": (40 * DOG + 50 * ~LOWER * ~DOG).astype(np.uint8)}, r"b\.webp: lossy.*PNG"),
        ({"all.json": coco((7, []))}, "no outline or box with an area"),
        ({"all.json": coco((7, {"size": SHAPE, "counts": [5, 10**6]}))}, "do not fill"),
        ({"all.json": coco((7, runs(DOG)), file_name="gone.jpg")}, r"gone\.jpg\) matches no photo"),
    ],
)
def test_a_faulty_label_is_named_with_its_cause(files, cause, read, tmp_path, save):
    for name, content in files.items():
        path = tmp_path / "labels" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        else:
            write_json(path, content) if isinstance(content, dict) else save(content, path)
    with pytest.raises(UsageError, match=cause):
        read()


def test_a_mapping_goes_by_index_path_or_name(read, tmp_path):
    assert list(read({0: DOG, tmp_path / "in/pets/b.jpg": DOG, "twins/a.png": DOG})) == [
        "pets/Rex é",
        "pets/b",
        "twins/a.png",
    ]
    assert list(read([None, DOG, None, None])) == ["pets/b"]
    with pytest.raises(UsageError, match="label 4 matches no photo"):
        read({4: DOG})


def test_deep_colour_and_a_benchmarks_own_masks(tmp_path, save):
    save(PHOTO, tmp_path / "images" / "pets" / "a.jpg")
    (tmp_path / "masks" / "pets").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "masks" / "pets" / "a.png"), np.dstack([DOG] * 3).astype(np.uint16))
    [group] = with_labels(find_groups([tmp_path]), tmp_path / "masks")
    assert np.array_equal(from_png(group.records[0].label.png) > 0, DOG)


@pytest.fixture
def records(read, tmp_path):
    """The records that the label folder gives, by name."""

    def records(*chosen):
        groups = with_labels(find_groups([tmp_path / "in"]), tmp_path / "labels", chosen)
        return {record.name: record for group in groups for record in group.records}

    return records


def test_deep_numbers_in_colour_and_in_arrays(read, tmp_path):
    numbers = 3 * DOG + 1000 * CAT
    (tmp_path / "labels/pets").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "labels/pets/b.png"), np.dstack([numbers] * 3).astype(np.uint16))
    for labels in (tmp_path / "labels", {"pets/b": numbers}, {"pets/b": numbers.astype(np.uint32)}):
        assert np.array_equal(read(labels, "3")["pets/b"], DOG)
        assert np.array_equal(read(labels, "3", "1000")["pets/b"], DOG | CAT)


def test_a_soft_sixteen_bit_mask_is_not_class_numbers(read, tmp_path, save):
    save(cv2.GaussianBlur(DOG * np.uint16(65535), (0, 0), 1), tmp_path / "labels/pets/b.png")
    assert jaccard(read()["pets/b"], DOG) > 0.99


def test_white_is_not_the_object_in_one_label_and_void_in_another(read, tmp_path, save):
    save(CAT * np.uint8(255), tmp_path / "labels/pets/Rex é.png")
    save((5 * DOG + 6 * CAT).astype(np.uint8), tmp_path / "labels/pets/b.png")
    assert np.array_equal(read(tmp_path / "labels", "5")["pets/Rex é"], CAT)
    save((5 * DOG + 255 * CAT).astype(np.uint8), tmp_path / "labels/pets/b.png")
    with pytest.raises(UsageError, match=r"Rex é\.png holds only white, which is void in .*b\.png"):
        read(tmp_path / "labels", "5")


@pytest.mark.parametrize("suffix", ["png", "gif", "jpg"])
@pytest.mark.parametrize("backdrop", [(48, 112, 32), (0, 0, 255), (128, 128, 128), (255, 255, 255)])
def test_black_on_a_backdrop_asks_which_is_meant(backdrop, suffix, read, tmp_path, save):
    save(painted((0, 0, 0), backdrop), tmp_path / f"labels/pets/b.{suffix}")
    with pytest.raises(UsageError, match=rf"b\.{suffix}.*--label-class '#000000'"):
        read()
    assert jaccard(read(tmp_path / "labels", "#000000")["pets/b"], DOG) > 0.99
    assert jaccard(read(tmp_path / "labels", "#" + bytes(backdrop).hex())["pets/b"], ~DOG) > 0.99


def test_a_class_called_0_does_not_invert_a_plain_mask(read, tmp_path, save):
    write_json(tmp_path / "labels/pets/b.json", labelme(box("0", 32, 16, 80, 64)))
    save(DOG, tmp_path / "labels/pets/Rex é.png")
    assert [np.array_equal(mask, DOG) for mask in read(tmp_path / "labels", "0").values()] == [True, True]


def test_an_object_may_fill_the_frame_where_nothing_is_in_doubt(read, tmp_path, save):
    assert np.array_equal(read({"pets/b": ~DOG})["pets/b"], ~DOG)
    for stored in (~DOG * np.uint8(1), paletted(~DOG), np.dstack([PHOTO, ~DOG * np.uint8(255)])):
        save(stored, tmp_path / "labels/pets/b.png")
        assert np.array_equal(read()["pets/b"], ~DOG)


@pytest.mark.parametrize("number", [1, 2, 5, 15, 40])
@pytest.mark.parametrize(("suffix", "quality"), [("jpg", 95), ("jpg", 75), ("webp", 95)])
def test_one_class_number_survives_lossy_saving(number, suffix, quality, read, tmp_path, save):
    disc = np.hypot(*(np.mgrid[:384, :512] - 190)) < 120
    save(disc * np.uint8(number), tmp_path / f"labels/pets/b.{suffix}", quality=quality)
    assert jaccard(read()["pets/b"], resize_mask(disc, SHAPE)) > 0.96


@pytest.mark.parametrize("chosen", [[], ["thé vert"], [" THE\u0301  Vert"]])
def test_spellings_of_a_class_are_one_class(chosen, records, tmp_path):
    write_json(tmp_path / "labels/pets/b.json", labelme(box("thé vert", 32, 16, 80, 64), box("Thé Vert ", 2, 2, 9, 9)))
    write_json(tmp_path / "labels/pets/Rex é.json", labelme(box("the\u0301\u00a0vert", 32, 16, 80, 64)))
    found = records(*chosen)
    names = [each.category for name in ("pets/b", "pets/Rex é") for each in found[name].label.instances]
    assert (names, found["pets/b"].category, found["twins/a.png"].category) == (["thé vert"] * 3, "thé vert", "twins")


@pytest.mark.parametrize(
    "empty",
    [[], None, {}, [[]], [[5, 5]], [[5, 5, 9, 9]], [[5, 5, 5, 5, 5, 5]], [[0, 0, 0, 0, 0, 0]], runs(DOG & CAT)],
)
def test_an_empty_annotation_is_passed_over(empty, records, tmp_path):
    content = coco((8, empty), (7, runs(DOG)))
    content["annotations"].append({"image_id": 1, "category_id": 7, "segmentation": empty, "bbox": [0, 0, 0, 0]})
    write_json(tmp_path / "labels/all.json", content)
    found = records()
    [dog] = found["pets/b"].label.instances
    assert (np.array_equal(dog.mask, DOG), found["twins/a.jpg"].label) == (True, None)


def test_a_bare_box_stays_a_box_beside_an_outline(read, tmp_path):
    content = coco((7, runs(DOG)), (7, []))
    content["annotations"][1]["bbox"] = [90, 72, 30, 18]
    groups = with_labels(find_groups([tmp_path / "in"]), write_json(tmp_path / "all.json", content))
    instances = groups[0].records[1].label.instances
    assert [(type(each), each.box) for each in instances] == [
        (Instance, (32, 16, 80, 64)),
        (BareBox, (90, 72, 120, 90)),
    ]


@pytest.mark.parametrize(
    ("kind", "points"),
    [
        ("polygon", []),
        ("polygon", [[5, 5]]),
        ("polygon", [[5, 5], [9, 9]]),
        ("polygon", [[5, 5], [7, 7], [9, 9]]),
        ("polygon", [[500, 500], [600, 500], [600, 600]]),
        ("rectangle", [[5, 5]]),
        ("rectangle", [[5, 5], [5, 20]]),
        ("circle", [[5, 5], [5, 5]]),
        ("mask", [[5, 5], [9, 9]]),
        ("linestrip", [[5, 5], [9, 5], [9, 9]]),
    ],
)
def test_a_shape_without_area_is_passed_over(kind, points, records, tmp_path):
    slip = {"label": "cat", "shape_type": kind, "points": points}
    write_json(tmp_path / "labels/pets/b.json", labelme(slip, box("dog", 32, 16, 80, 64)))
    [dog] = records()["pets/b"].label.instances
    assert np.array_equal(dog.mask, DOG)


def test_labelme_instances_overlap_join_by_group_and_are_cut_by_later_erasers(records, tmp_path):
    shapes = [
        box("dog", 10, 10, 50, 50),
        box("dog", 60, 0, 70, 10, group_id=0),
        box("_background_", 0, 0, 40, 96),
        box("dog", 30, 30, 70, 70),
        box("Dog", 100, 20, 110, 30, group_id=0),
        box("cat", 100, 80, 110, 90, group_id=0),
    ]
    write_json(tmp_path / "labels/pets/b.json", labelme(*shapes))
    record = records("dog", "cat")["pets/b"]
    assert {(each.category, each.box, each.area) for each in record.label.instances} == {
        ("dog", (40, 10, 50, 50), 400),
        ("dog", (30, 30, 70, 70), 1600),
        ("dog", (60, 0, 110, 30), 200),
        ("cat", (100, 80, 110, 90), 100),
    }
    assert (record.category, record.label.mask(SHAPE).sum()) == ("pets", 2100)


@given(st.integers(0, 9999))
def test_coco_annotations_are_drawn_as_pycocotools_draws_them(seed):
    random = np.random.default_rng(seed)
    polygons = random.uniform(-20, 130, (2, 10)).round(2).tolist()
    mask = (random.random((12, 16)) < random.uniform(0.05, 1)).repeat(8, 0).repeat(8, 1)
    [drawing] = read_coco(coco((7, polygons), (7, runs(mask))), "all.json")
    first, second = drawing.instances(())
    assert np.array_equal(first.mask, coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(polygons, *SHAPE))))
    assert np.array_equal(second.mask, mask)


def test_many_instances_take_the_memory_of_a_few_masks():
    content = coco(
        *((7, [[x, y, x + 50, y, x + 50, y + 50]]) for x in range(0, 4000, 200) for y in range(0, 3000, 200))
    )
    content["images"][0] |= {"width": 4000, "height": 3000}
    [drawing] = read_coco(content, "all.json")
    tracemalloc.start()
    count, (_, peak) = len(drawing.instances(())), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (count, peak < 1.5 * 4000 * 3000) == (300, True)


def test_a_labels_class_names_its_group_and_that_groups_other_splits(tmp_path, save):
    for folder in ("train/cat", "val/Cat", "train/dog", "train/Tabby", "train/bird"):
        save(PHOTO, tmp_path / "in" / folder / "a.jpg")
    write_json(tmp_path / "labels/train/cat/a.json", labelme(box("tabby", 2, 2, 9, 9)))
    write_json(tmp_path / "labels/train/bird/a.json", labelme(box("3", 2, 2, 9, 9)))
    groups = with_labels(find_groups([tmp_path / "in"]), tmp_path / "labels")
    for each in (groups, with_label_categories(groups)):
        assert [group.records[0].category for group in each] == ["tabby", "bird", "tabby", "dog", "tabby"]
    assert groups[1].records[0].label.instances[0].category == ""


def test_a_reader_reads_a_label_for_a_renamed_photo(read, tmp_path, save):
    save(~DOG, tmp_path / "labels/pets/old.png")
    write_json(tmp_path / "labels/all.json", coco((7, runs(~DOG)), file_name="pets/older.jpg"))
    write_json(tmp_path / "labels/settings.json", {"theme": "dark"})
    groups = find_groups([tmp_path / "in"])
    reader = LabelReader(groups)
    matches = [match for file in label_files(tmp_path / "labels") for match in reader.match(file, tmp_path / "labels")]
    assert [(match.record, match.key) for match in matches] == [(None, "pets/older.jpg"), (None, "")]
    record = groups[0].records[0]
    assert all(np.array_equal(reader.read({record: match})[record].mask(SHAPE), ~DOG) for match in matches)


def test_a_close_up_that_fills_the_frames_edge_counts_beside_a_usual_mask(read, tmp_path, save):
    save(~CAT, tmp_path / "labels/pets/b.png")
    with pytest.raises(UsageError, match="surrounds it like a background"):
        read()
    save(DOG, tmp_path / "labels/pets/Rex é.png")
    assert np.array_equal(read()["pets/b"], ~CAT)
