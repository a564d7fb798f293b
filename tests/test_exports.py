"""Each format, read back by a tool that reads it."""

import csv
import json

import numpy as np
import pycolmap
import pytest
import supervision
import yaml
from composites import compose
from PIL import Image
from pycocotools.coco import COCO
from test_photo_formats import exif, stored_for, swapped_profile

import cosal
from cosal.core.maps import jaccard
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


def load_yolo(root, split):
    folders = (root / kind / split for kind in ("images", "labels"))
    return supervision.DetectionDataset.from_yolo(*map(str, folders), str(root / "data.yaml"))


def mask_of(project, file_name):
    return read_mask(project / "out" / "masks" / f"{file_name[:-4]}.png")


def test_coco_lists_every_photo_drops_specks_and_shares_categories(project):
    cosal.export(project / "out", "coco", coco="rle")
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
    [(_, photo, found)] = (each for each in load_yolo(root, "train") if "train_cup_a" in each[0])
    assert (photo.shape, found.class_id.tolist()) == ((360, 480, 3), [1, 1])
    assert found.xyxy[1] == pytest.approx([381, 31, 460, 90], abs=1)
    assert kind == "boxes" or jaccard(found.mask[0], RING) > 0.96
    # A trainer finds each label by swapping the last /images/ of its photo's path.
    labels = {"/labels/".join(str(path.with_suffix(".txt")).rsplit("/images/", 1)) for path in root.rglob("*.jpg")}
    assert labels == set(map(str, root.rglob("*.txt")))
    assert (len(labels), list(root.rglob("*stray*")), len(load_yolo(root, "val"))) == (6, [], 5)


@pytest.fixture
def classes(tmp_path, save):
    """Two classes of ten different photos, each with a label, so that no model has a say."""

    def add(folder, numbers):
        for number in numbers:
            pixels = np.random.default_rng(number).integers(0, 256, (9, 12, 3), np.uint8).repeat(10, 0).repeat(10, 1)
            save(pixels, tmp_path / "in" / folder / f"{number % 100}.png")
            save(RING[::4, ::4], tmp_path / "labels" / folder / f"{number % 100}.png")

    return add


def sides(out):
    return {path.name: path.parent.name for path in (out / "yolo" / "images").rglob("*.jpg")}


def test_the_split_is_a_fifth_of_each_class_and_stays_as_photos_are_added(classes, tmp_path, fast, save, command):
    classes("Bus", range(10))
    classes("Train", range(100, 110))
    call = ["run", tmp_path / "in", "-o", (out := tmp_path / "out"), "--labels", tmp_path / "labels", "--save", "yolo"]
    assert command(*call).returncode == 0
    for split, size in (("train", 8), ("val", 2)):
        found = load_yolo(out / "yolo", split)
        assert found.classes == ["Bus", "Train"]
        assert sorted(each.class_id.item() for _, _, each in found) == [0] * size + [1] * size
    before = sides(out)
    classes("Bus", range(10, 20))
    for number in range(10):
        save(
            Image.open(tmp_path / f"in/Train/{number}.png").resize((240, 180)), tmp_path / f"in/Train/{number}copy.jpg"
        )
        save(RING, tmp_path / f"labels/Train/{number}copy.png")
    assert command(*call).returncode == 0
    after = {name.rpartition("-")[0]: side for name, side in sides(out).items()}
    assert before.items() <= sides(out).items()
    assert all(after[f"Train_{number}"] == after[f"Train_{number}copy"] for number in range(10))
    assert sum(side == "val" for name, side in after.items() if name.startswith("Bus")) == 4
    assert command("export", out, "--save", "yolo", "--split", "0.5").returncode == 0
    assert sorted(sides(out).values()) == ["train"] * 20 + ["val"] * 20
    assert len(list((out / "yolo" / "labels").rglob("*.txt"))) == 40
    [warning] = cosal.export(out, "yolo", split=0).warnings
    assert "--all-classes" in warning
    assert set(sides(out).values()) == {"train"}


@pytest.mark.parametrize(("train", "val", "name"), [("cat", "val/cat", "cat"), ("train", "val", "in")])
def test_the_users_own_split_is_one_class_and_no_photo_is_on_both_sides(train, val, name, classes, tmp_path, fast):
    classes(train, range(4))
    classes(val, range(100, 102))
    cosal.run(tmp_path / "in", tmp_path / "out", fast, labels=tmp_path / "labels", save="yolo")
    training, validation = (load_yolo(tmp_path / "out" / "yolo", split) for split in ("train", "val"))
    assert (training.classes, len(training), len(validation)) == ([name], 4, 2)


def test_a_data_set_that_cannot_validate_says_so(classes, tmp_path, fast):
    classes("cat", [0])
    [warning] = cosal.run(tmp_path / "in", tmp_path / "out", fast, labels=tmp_path / "labels", save="yolo").warnings
    assert "no photo to validate on" in warning


def test_the_views_that_colmap_will_drop_are_named(project, command):
    [line] = (
        line for line in command("export", project / "out", "--save", "colmap").stderr.splitlines() if "COLMAP" in line
    )
    assert line.endswith(f"all black: {project / 'in/val/cup/stray.png'}")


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
    assert np.abs(pixels[..., ::-1] - cups[0][0].astype(int))[alpha == 255].mean() < 3
    # The label follows nothing in the photo, so there is little for its edge to move to.
    assert jaccard(alpha >= 128, RING | SQUARE) > 0.95
    assert alpha[SPECK].all()
    assert np.array_equal(mask_of(project, "train/cup/a.jpg"), RING | SQUARE | SPECK)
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
