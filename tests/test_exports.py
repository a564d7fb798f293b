"""Each format, read back by a tool that reads it."""

import csv
import json

import numpy as np
import pycolmap
import pytest
import supervision
import yaml
from composites import compose
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from test_photo_formats import exif, stored_for, swapped_profile

import cosal
from cosal.core.instances import connected_instances
from cosal.core.maps import jaccard
from cosal.core.polygons import polygon_of
from cosal.formats.masks import read_mask

ODD = "=1+1 <img src=x onerror=alert(1)> 'é\": #x"
Y, X = np.mgrid[:360, :480]
RING = (np.hypot(Y - 180, X - 200) < 120) & (np.hypot(Y - 180, X - 200) > 50)
SQUARE, SPECK = (abs(Y - 60) < 30) & (abs(X - 420) < 40), (Y == 350) & (X < 4)


@pytest.fixture(scope="module")
def project(tmp_path_factory, fast, cups):
    """A run with every format. Its first photo is stored on its side, with a profile and a place, and has a label."""
    root = tmp_path_factory.mktemp("exports")
    for folder in ("in/train/cup", "in/val/cup", f"in/val/images/{ODD}", "labels/train/cup"):
        (root / folder).mkdir(parents=True)
    tags = exif(6)
    tags.get_ifd(0x8825)[2] = (48.0, 51.0, 30.0)
    stored = Image.fromarray(stored_for(6, cups[0][0][..., ::-1].copy()))
    stored.save(root / "in/train/cup/a.jpg", exif=tags, icc_profile=swapped_profile(), quality=98)
    Image.fromarray(RING | SQUARE | SPECK).save(root / "labels/train/cup/a.png")
    for index in range(1, 5):
        Image.fromarray(cups[index][0]).save(root / f"in/val/cup/{index}.png")
    Image.fromarray(compose("grass", [("astronaut", 0.5, 0.5, 0.8)])[0]).save(root / "in/val/cup/stray.png")
    Image.fromarray(cups[4][0]).save(root / f"in/val/images/{ODD}/{ODD}.png")
    (root / "in/val/cup/broken.jpg").write_text("no photo")
    cosal.run(root / "in", root / "out", fast, labels=root / "labels")
    cosal.export(root / "out", "cutouts,overlays,coco,yolo,labelme,csv,colmap", yolo="segments")
    return root


def mask_of(project, file_name):
    return read_mask(project / "out" / "masks" / f"{file_name[:-4]}.png")


def test_coco_keeps_holes_drops_specks_and_shares_categories(project):
    coco = COCO(project / "out" / "coco.json")
    assert [each["name"] for each in coco.cats.values()] == [ODD, "cup"]
    found = {image["file_name"]: coco.imgToAnns[number] for number, image in coco.imgs.items()}
    assert (len(found), found["val/cup/stray.png"]) == (7, [])
    assert all((project / "in" / name).exists() for name in found)
    ring, square = found["train/cup/a.jpg"]
    assert np.array_equal(coco.annToMask(ring), RING)
    assert (square["bbox"], square["area"]) == ([381, 31, 79, 59], SQUARE.sum())
    assert ring["category_id"] == found["val/cup/1.png"][0]["category_id"] == 2


@pytest.mark.parametrize("kind", ["boxes", "segments"])
def test_yolo(kind, project):
    cosal.export(project / "out", "yolo", yolo=kind)
    root = project / "out" / "yolo"
    assert yaml.safe_load((root / "data.yaml").read_text()) == {
        "train": "images/train",
        "val": "images/val",
        "names": {0: ODD, 1: "cup"},
    }
    [(_, photo, found)] = supervision.DetectionDataset.from_yolo(
        str(root / "images/train/cup"), str(root / "labels/train/cup"), str(root / "data.yaml")
    )
    assert (photo.shape, found.class_id.tolist()) == ((360, 480, 3), [1, 1])
    assert found.xyxy[1] == pytest.approx([381, 31, 460, 90], abs=1)
    assert kind == "boxes" or jaccard(found.mask[0], RING) > 0.96
    # A trainer finds each label by swapping the last /images/ of its photo's path.
    labels = {"/labels/".join(str(path.with_suffix(".txt")).rsplit("/images/", 1)) for path in root.rglob("*.jpg")}
    assert labels == set(map(str, root.rglob("*.txt")))
    assert (len(labels), list(root.rglob("stray*"))) == (6, [])


def test_labelme_finds_its_photos_and_comes_back_as_labels(project, fast):
    folder = project / "out" / "labelme" / "train" / "cup"
    assert (folder / json.loads((folder / "a.json").read_text())["imagePath"]).samefile(project / "in/train/cup/a.jpg")
    [(_, _, found)] = supervision.DetectionDataset.from_labelme(str(project / "in/train/cup"), str(folder))
    assert jaccard(found.mask.any(axis=0), RING | SQUARE) > 0.98
    assert jaccard(fast.detect(project / "in/train/cup", labels=folder)[0].mask, RING | SQUARE) > 0.98


def test_csv_has_a_row_an_instance_and_no_formula(project):
    with (project / "out" / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [rows[1][column] for column in ("file_name", "left", "top", "right", "bottom")] == [
        "train/cup/a.jpg",
        "381",
        "31",
        "460",
        "90",
    ]
    assert [(row["present"], row["left"]) for row in rows if "stray" in row["file_name"]] == [("False", "")]
    assert rows[-1]["category"] == f"'{ODD}"


def test_colmap_finds_features_only_on_the_object(project, tmp_path):
    reader = pycolmap.ImageReaderOptions(mask_path=project / "out" / "colmap")
    pycolmap.extract_features(
        tmp_path / "db", project / "in", ["train/cup/a.jpg"], reader_options=reader, device=pycolmap.Device.cpu
    )
    with pycolmap.Database.open(tmp_path / "db") as database:
        x, y = database.read_keypoints(1)[:, :2].astype(int).T
    assert len(x) > 50
    assert stored_for(6, RING | SQUARE | SPECK)[y, x].all()


@pytest.mark.parametrize("kind", ["png", "webp"])
def test_a_cutout_keeps_its_colours_and_profile_and_nothing_else(kind, project, cups):
    cosal.export(project / "out", "cutouts", cutout_format=kind)
    [path] = (project / "out" / "cutouts" / "train" / "cup").iterdir()
    cutout = Image.open(path)
    pixels, alpha = np.array(cutout)[..., :3], np.array(cutout)[..., 3]
    assert (path.suffix, len(cutout.getexif()), "xmp" in cutout.info) == (f".{kind}", 0, False)
    assert cutout.info["icc_profile"] == Image.open(project / "in/train/cup/a.jpg").info["icc_profile"]
    assert np.abs(pixels[..., ::-1] - cups[0][0].astype(int))[RING].mean() < 3
    assert np.array_equal(alpha >= 128, RING | SQUARE | SPECK)
    assert len(np.unique(alpha)) > 5
    assert not pixels[alpha == 0].any()


def test_a_cutout_on_a_colour_and_cropped(project):
    cosal.export(project / "out", "cutouts", background="#ff0000", crop=0.1)
    rows, columns = np.nonzero(mask_of(project, "val/cup/4.png"))
    cutout = Image.open(project / "out/cutouts/val/cup/4.png")
    assert (cutout.mode, cutout.getpixel((0, 0))) == ("RGB", (255, 0, 0))
    assert cutout.size == pytest.approx(np.array([np.ptp(columns), np.ptp(rows)]) + 0.2 * np.ptp(columns), abs=5)
    assert not (project / "out/cutouts/val/cup/stray.png").exists()


def test_an_overlay_dims_all_but_the_object(project, cups, fast):
    overlay, pixels = np.array(Image.open(project / "out/overlays/train/cup/a.jpg")), cups[0][0]
    assert overlay[RING].mean() == pytest.approx(pixels[RING].mean(), rel=0.05)
    assert overlay[~RING & ~SQUARE].mean() < 0.5 * pixels[~RING & ~SQUARE].mean()
    assert fast.detect([pixels])[0]._repr_jpeg_().startswith(b"\xff\xd8")


def test_the_report_in_a_browser(project, page):
    page.goto((project / "out" / "report.html").as_uri())
    assert f"{ODD}.png" in page.locator("figcaption span").all_inner_texts()
    assert "broken.jpg" in page.locator("table").inner_text()
    group = page.locator("section", has=page.locator("h2", has_text="val/cup"))
    confidences = [float(text[-4:]) for text in group.locator("figcaption b").all_text_contents()]
    assert (len(confidences), sorted(confidences)) == (5, confidences)
    for image in page.locator("img").all():
        image.scroll_into_view_if_needed()
        assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") == 360
    page.get_by_text("without the object").click()
    assert page.locator("figcaption span:visible").all_text_contents() == ["stray.png"]


def test_stages_can_be_added_to_a_saef_report(cups, tmp_path, save):
    save(cups[4][0], tmp_path / "in" / "a.png")
    cosal.run(tmp_path / "in", tmp_path / "out", cosal.Detector("saef", proposals="mst,gp"))
    cosal.export(tmp_path / "out", "report", stages=True)
    assert "mst × 0." in (tmp_path / "out" / "report.html").read_text()  # noqa: RUF001
    assert len(list((tmp_path / "out" / "report").rglob("*.png"))) == 3


@given(st.integers(0, 999))
def test_instances_cover_the_mask_and_their_polygons_draw_it(seed):
    mask = (np.random.default_rng(seed).random((8, 8)) < 0.6).repeat(12, 0).repeat(12, 1)
    instances, page = connected_instances(mask)[0], Image.new("1", (96, 96))
    for instance in instances:
        ImageDraw.Draw(page).polygon(polygon_of(instance).ravel().tolist(), fill=1, outline=1)
    assert sum(instance.area for instance in instances) == mask.sum()
    assert jaccard(np.array(page), mask) > 0.97
