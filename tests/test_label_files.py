"""Labels as people have them."""

import base64
import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks

from cosal import UsageError
from cosal.core.maps import from_png, jaccard, resize_mask, to_png
from cosal.formats.groups import find_groups
from cosal.formats.labels import with_labels

SHAPE = (96, 128)
DOG, CAT = np.zeros((2, *SHAPE), bool)
DOG[16:64, 32:80], CAT[72:90, 90:120] = True, True
CORNERS = [[32, 16], [79, 16], [79, 63], [32, 63]]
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


@pytest.mark.parametrize("kind", SEVERAL)
def test_of_several_classes_one_must_be_chosen(kind, read, tmp_path, save):
    name, content, dog = SEVERAL[kind]
    path = tmp_path / "labels" / "pets" / name
    write_json(path, content) if name.endswith("json") else save(content, path)
    with pytest.raises(UsageError, match=rf"(?i){name}.*several classes.*{dog}.*--label-class"):
        read()
    assert np.array_equal(read(tmp_path / "labels", dog)["pets/b"], DOG)
    with pytest.raises(UsageError, match="no label has the class 99"):
        read(tmp_path / "labels", dog, "99")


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
        ({"pets/b.png": DOG * np.uint8(13), "pets/Rex é.png": DOG * np.uint8(15)}, r"several classes \(13, 15\)"),
        ({"all.json": coco((7, {"size": SHAPE, "counts": "55"}))}, "cannot be drawn"),
        ({"all.json": coco((7, []))}, "a box is not a mask"),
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
