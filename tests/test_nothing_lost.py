"""Reruns, interruptions and other people's files."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import cosal
from cosal import UsageError
from cosal.formats.masks import read_mask
from cosal.runs.folder import open_folder

SAVE = "maps,masks,report,coco,csv,cutouts"


@pytest.fixture
def photos(cups, tmp_path, save):
    for index, name in enumerate(["a/1.png", "a/2.png", "b/1.png", "b/2.png"]):
        save(cups[index][0], tmp_path / "in" / name)
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def long_run(tmp_path_factory, cups, fast):
    """Twelve groups, and the files of an unbroken run on them."""
    from PIL import Image

    root = tmp_path_factory.mktemp("long")
    for index in range(24):
        (root / "in" / f"{index // 2:02}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(cups[index % 6][0][index:]).save(root / "in" / f"{index // 2:02}" / f"{index}.jpg")
    cosal.run(root / "in", root / "out", fast, save=SAVE)
    return root / "in", contents(root / "out")


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.parent.name != ".cosal")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def start(photos, out, **options):
    arguments = [sys.executable, "-m", "cosal", "run", photos, "-o", out, "--save", SAVE]
    return subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, **options)


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_and_ends_with_the_same_files(stop, long_run, out, fast):
    photos, unbroken = long_run
    process = start(photos, out, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler))
    wait_for(out / "cutouts" / "02" / "4.png", process)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode in (130, -signal.SIGKILL)
    assert not json.loads((out / "results.json").read_text())["complete"]
    (out / "masks" / "00" / ".cosal-draft-1.png").write_bytes(b"half")
    first = (out / "masks" / "00" / "0.png").stat().st_mtime_ns
    assert 0 < cosal.run(photos, out, fast, save=SAVE).marked < 20
    assert (out / "masks" / "00" / "0.png").stat().st_mtime_ns == first
    assert contents(out) == unbroken


@pytest.mark.parametrize("room", [60_000, 400_000])
def test_a_run_that_cannot_write_says_so_and_resumes(room, long_run, out, fast):
    """A limit on file sizes fails writes as a full disk does: in a cut-out, or in the ledger."""
    photos, unbroken = long_run
    process = start(photos, out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert process.communicate()[1].startswith("error: ")
    assert process.returncode == 1
    assert all(content == unbroken[name] for name, content in contents(out).items() if name != "results.json")
    cosal.run(photos, out, fast, save=SAVE)
    assert contents(out) == unbroken


def test_a_second_run_is_refused_while_one_is_writing(long_run, out, fast):
    photos, unbroken = long_run
    process = start(photos, out)
    wait_for(out / "results.json", process)
    process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(UsageError, match="another cosal run"):
            cosal.run(photos, out, fast)
    finally:
        process.send_signal(signal.SIGCONT)
    process.communicate()
    assert (process.returncode, contents(out)) == (0, unbroken)


def test_only_affected_groups_are_redone_and_nothing_stale_stays(photos, out, fast, cups, save, tmp_path):
    def rerun(detector=fast, **options):
        marked = cosal.run(photos, out, detector, **options).marked
        shutil.rmtree(tmp_path / "fresh", ignore_errors=True)
        cosal.run(photos, tmp_path / "fresh", detector, **options | {"save": SAVE})
        assert contents(out) == contents(tmp_path / "fresh")
        return marked

    assert cosal.run(photos, out, fast, save=SAVE).marked == 4
    os.utime(photos / "a" / "1.png")
    (out / "maps" / "b" / "1.png").unlink()
    assert rerun() == 0
    before = (photos / "a" / "1.png").stat()
    save(cups[4][0], photos / "a" / "1.png")
    os.utime(photos / "a" / "1.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rerun() == 2
    assert rerun(labels={"b/1": cups[2][1]}) == 2
    (photos / "a" / "2.png").write_text("damaged now")
    shutil.rmtree(photos / "b")
    assert rerun() == 2
    assert not (out / "masks" / "b").exists()
    assert rerun() == 0
    assert rerun(cosal.Detector(rounds=1)) == 2


def test_retouched_files_strangers_and_labels_survive(photos, out, fast, cups, save, command):
    cosal.run(photos, out, fast)
    theirs = ["masks/a/1.png", "masks/b/1.png", "masks/b/mine.png", "labels/a/2.png", "labels/gone.png"]
    for name in theirs:
        save(~cups[1][1], out / name)
    before = {name: contents(out)[name] for name in theirs}
    shutil.rmtree(photos / "b")
    done = command("run", photos, "-o", out)
    assert (
        done.returncode,
        done.stderr.count("which you have changed"),
        "gone.png matches no photo" in done.stderr,
    ) == (0, 2, True)
    assert {name: contents(out)[name] for name in theirs} == before
    assert np.array_equal(read_mask(out / "masks/a/2.png"), ~cups[1][1])
    (out / "masks/a/1.png").unlink()
    assert cosal.run(photos, out, fast).marked == 0
    assert np.array_equal(
        read_mask(out / "masks/a/1.png"), read_mask(out / "maps/a/1.png") | read_mask(out / "masks/a/1.png")
    )


def test_a_file_in_the_way_of_a_new_format_stops_the_call(photos, out, fast):
    cosal.run(photos, out, fast)
    (out / "coco.json").write_text("mine")
    before = contents(out)
    for call in (lambda: cosal.run(photos, out, fast, save="csv,coco"), lambda: cosal.export(out, "csv,coco")):
        with pytest.raises(UsageError, match=r"coco\.json is not from a cosal run"):
            call()
    assert contents(out) == before


def test_another_inputs_run_is_refused_but_a_project_may_move(photos, out, fast, tmp_path, cups, save):
    cosal.run(photos, out, fast)
    before = contents(out)
    for other in (photos / "a", save(cups[5][0], tmp_path / "other" / "a" / "1.png").parents[1]):
        with pytest.raises(UsageError, match="another input"):
            cosal.run(other, out, fast)
    assert contents(out) == before
    (tmp_path / "moved").mkdir()
    photos, out = (folder.rename(tmp_path / "moved" / folder.name) for folder in (photos, out))
    assert cosal.export(out, "cutouts").skipped == []
    assert cosal.run(photos.rename(tmp_path / "renamed"), out, fast).marked == 0


def test_a_format_is_added_without_detecting(photos, out, fast, monkeypatch, command):
    cosal.run(photos, out, fast, save="csv")
    monkeypatch.setattr("cosal.runs.pipeline.Pipeline.run", None)
    assert command("run", photos, "-o", out, "--save", "masks").returncode == 0
    (photos / "b" / "2.png").unlink()
    done = command("export", out, "--save", "overlays")
    assert (done.returncode, "2.png: it has been moved or deleted" in done.stderr) == (1, True)
    assert [sum(name.startswith(kind) for name in contents(out)) for kind in ("masks", "overlays", "results.csv")] == [
        4,
        3,
        1,
    ]


def test_a_failing_group_does_not_stop_the_others_and_is_tried_again(photos, out, fast, cups, save, monkeypatch):
    save(cups[4][0], photos / "a" / "3.png")
    fit = fast.method.fit
    with monkeypatch.context() as patch:
        patch.setattr(fast.method, "fit", lambda views, *rest: fit(views, *rest) if len(views) == 2 else 1 / 0)
        summary = cosal.run(photos, out, fast)
    assert ([image.name for image in summary.images], len(summary.skipped)) == (["b/1", "b/2"], 3)
    summary = cosal.run(photos, out, fast)
    assert (summary.marked, summary.skipped) == (3, [])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_text_or_too_long(photos, out, fast, cups, save):
    save(cups[4][0], photos / os.fsdecode(b"caf\xe9") / os.fsdecode(b"\xff\n.png"))
    save(cups[4][0], photos / "a" / ("x" * 254), format="PNG")
    summary = cosal.run(photos, out, fast, save=f"{SAVE},yolo,labelme,colmap")
    assert (len(summary.images), [photo.reason for photo in summary.skipped]) == (
        5,
        ["its outputs cannot be written: File name too long"],
    )


def test_a_folder_without_a_run_is_left_as_it_is(tmp_path):
    with pytest.raises(UsageError, match="holds no run"), open_folder(tmp_path, must_hold_run=True):
        pass
    assert list(tmp_path.iterdir()) == []


def test_one_formats_failure_touches_no_other(photos, out, fast, cups, save):
    save(np.tile(cups[4][0][170:190], (1, 35, 1)), photos / "wide" / "panorama.png")
    [skipped] = cosal.run(photos, out, fast, save="masks,cutouts", cutout_format="webp").skipped
    assert ("no cutouts" in skipped.reason, (out / "masks" / "wide" / "panorama.png").exists()) == (True, True)
    shutil.rmtree(photos)
    assert len(cosal.export(out, "overlays,coco").skipped) == 5
    assert len(json.loads((out / "coco.json").read_text())["annotations"]) >= 4
    assert len(list((out / "cutouts").rglob("*.webp"))) == 4


def test_a_format_that_was_deleted_whole_stays_away(photos, out, fast):
    cosal.run(photos, out, fast, save="masks,overlays,csv")
    shutil.rmtree(out / "overlays")
    cosal.run(photos, out, fast, save="masks")
    assert sorted(path.name for path in out.glob("[!.]*")) == ["masks", "results.csv", "results.json"]


def test_a_runs_own_outputs_are_never_its_labels(photos, fast):
    (photos / "a" / "1.json").write_text('{"shapes": [], "imageHeight": 360, "imageWidth": 480}')
    assert [cosal.run(photos, photos / "out", fast, labels=photos, save="coco,labelme").marked for _ in range(2)] == [
        4,
        0,
    ]
    for own in ("coco.json", "labelme"):
        with pytest.raises(UsageError, match="would write over"):
            cosal.run(photos, photos / "out", fast, labels=photos / "out" / own)


def test_passing_faults_leave_no_trace(photos, out, fast, tmp_path, monkeypatch):
    def failing(function, name, error):
        def call(path, *rest):
            if str(path).endswith(name):
                raise error
            return function(path, *rest)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(
            "cosal.runs.pipeline.read_photo", failing(cosal.runs.pipeline.read_photo, "a/2.png", MemoryError())
        )
        patch.setattr(
            "pathlib.Path.iterdir", failing(type(photos).iterdir, "in/b", PermissionError(13, "Permission denied"))
        )
        assert [photo.reason for photo in cosal.run(photos, out, fast).skipped] == [
            "MemoryError: ",
            "Permission denied",
        ]
    for folder in (out, tmp_path / "fresh"):
        cosal.run(photos, folder, fast)
    assert contents(out) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("how", ["dead link", "link to an empty mount", "dead link to a photo", "no permission"])
def test_photos_that_are_out_of_reach_are_named_and_keep_their_outputs(
    how, photos, out, tmp_path, command, monkeypatch
):
    link, drive = photos / ("b/2.png" if "photo" in how else "b"), tmp_path / "drive"
    link.symlink_to(link.rename(drive))
    (tmp_path / "labels/b").mkdir(parents=True)
    (tmp_path / "labels/b/2.json").write_text('{"shapes": [], "imageHeight": 360, "imageWidth": 480}')
    call = ["run", photos, "-o", out, "--save", f"{SAVE},yolo", "--labels", tmp_path / "labels"]
    assert command(*call).returncode == 0
    before = contents(out)
    with monkeypatch.context() as patch:
        if how == "no permission":
            listing = type(link).iterdir

            def refusing(path):
                if path == link:
                    raise PermissionError(13, "Permission denied")
                return listing(path)

            patch.setattr("pathlib.Path.iterdir", refusing)
            patch.setattr(
                "os.path.lexists", lambda path, real=os.path.lexists: Path(path).parent != link and real(path)
            )
        drive.rename(tmp_path / "unplugged")
        if how in ("link to an empty mount", "no permission"):
            drive.mkdir()
        for _ in range(2):
            done = command(*call)
            assert (done.returncode, done.stderr.count(f"skipped {link}: "), done.stderr.count("skipped /")) == (
                1,
                1,
                1,
            )
            assert {name for name in before if contents(out).get(name) != before[name]} == {
                "results.json",
                "report.html",
            }
    (tmp_path / "unplugged").replace(drive)
    assert "4 finished before" in command(*call).stderr
    assert contents(out) == before
    link.unlink()
    assert command(*call[:-2]).returncode == 0
    assert not (out / "masks" / "b" / "2.png").exists()


def test_a_photo_that_returns_has_its_say_in_a_group_that_changed_meanwhile(photos, out, fast, cups, save, tmp_path):
    (photos / "a/2.png").symlink_to((photos / "a/2.png").rename(tmp_path / "drive.png"))
    cosal.run(photos, out, fast)
    (tmp_path / "drive.png").rename(tmp_path / "away.png")
    save(cups[4][0], photos / "a/3.png")
    assert len(cosal.run(photos, out, fast).images) == 5
    (tmp_path / "away.png").rename(tmp_path / "drive.png")
    for folder in (out, tmp_path / "fresh"):
        cosal.run(photos, folder, fast)
    assert contents(out) == contents(tmp_path / "fresh")


def test_a_photo_that_is_missing_when_its_mask_changes_keeps_its_files_and_is_listed(photos, out, fast, save, tmp_path):
    cosal.run(photos, out, fast, save=f"{SAVE},yolo")
    before = contents(out)
    (photos / "a/1.png").rename(tmp_path / "away.png")
    save(np.pad(np.ones((180, 240), bool), ((0, 180), (0, 240))), out / "labels/a/1.png")
    [skipped] = cosal.export(out, "masks").skipped
    assert (skipped.path, "cutouts" in skipped.reason) == (str(photos / "a/1.png"), True)
    assert before.keys() < contents(out).keys()
    assert json.loads((out / "results.json").read_text())["skipped"][0]["path"] == skipped.path
    assert (out / "report.html").read_text().count(skipped.path) == 2
    assert next((out / "yolo/labels").rglob("a_1*")).read_text() == "0 0.250000 0.250000 0.500000 0.500000\n"
    (tmp_path / "away.png").rename(photos / "a/1.png")
    assert cosal.export(out, "masks").skipped == []
    assert read_mask(out / "cutouts/a/1.png").mean() == pytest.approx(0.25, abs=1e-3)


@pytest.mark.parametrize("stage", ["checking", "comparing"])
def test_a_photo_that_changes_during_a_run_is_never_taken_for_finished(stage, photos, out, fast, cups, save, tmp_path):
    original = (photos / "b/2.png").read_bytes()

    def swap(now, done, total):
        if now == stage and done == total and (photos / "b/2.png").read_bytes() == original:
            save(cups[5][0], photos / "b/2.png")

    [skipped] = cosal.run(photos / "b", out, fast, progress=swap).skipped
    assert "it has changed" in skipped.reason
    (photos / "b/2.png").write_bytes(original)
    for folder in (out, tmp_path / "fresh"):
        cosal.run(photos / "b", folder, fast)
    assert contents(out) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("kind", ["labelme", "cutouts"])
def test_an_export_after_the_photos_have_moved_names_each_once_and_writes_nothing(kind, photos, out, fast, command):
    cosal.run(photos, out, fast)
    photos.rename(photos.with_name("elsewhere"))
    done = command("export", out, "--save", kind)
    assert (done.returncode, done.stderr.count("moved or deleted"), (out / kind).exists()) == (1, 4, False)
    assert done.stderr.endswith("0 without the object, 4 with outputs missing or out of date\n")


def test_an_export_names_the_photos_that_its_files_no_longer_fit(photos, out, fast, cups, save):
    cosal.run(photos, out, fast, save="labelme")
    save(cups[0][0][::-1], photos / "a/1.png")
    (photos / "b/1.png").unlink()
    reasons = {Path(each.path).parent.name: each.reason for each in cosal.export(out, "coco").skipped}
    assert ("has changed" in reasons.pop("a"), "labelme" in reasons.pop("b"), reasons) == (True, True, {})


@pytest.mark.parametrize("name", ["results.csv", "masks/a/1.png"])
def test_a_file_that_another_program_holds_open_is_named_and_follows_later(
    name, photos, out, fast, monkeypatch, tmp_path
):
    """Windows refuses to replace or delete such a file."""

    def unless_locked(function):
        def call(path, *rest, **options):
            if out / name in (path, *rest):
                raise PermissionError(13, "The process cannot access the file")
            return function(path, *rest, **options)

        return call

    cosal.run(photos, out, fast, save=SAVE)
    labels = {"a/1": np.ones((3, 4))}
    with monkeypatch.context() as patch:
        for function in ("replace", "unlink"):
            patch.setattr(Path, function, unless_locked(getattr(Path, function)))
        summary = cosal.run(photos, out, fast, labels=labels)
    assert (len(summary.images), ["another program" in each.reason for each in summary.skipped]) == (4, [True])
    for folder in (out, tmp_path / "fresh"):
        cosal.run(photos, folder, fast, save=SAVE, labels=labels)
    assert contents(out) == contents(tmp_path / "fresh")


def test_a_damaged_ledger_is_named_in_one_line_or_does_no_harm(photos, out, fast, command, tmp_path):
    cosal.run(photos, out, fast, save="csv")
    whole, refused = (out / ".cosal/ledger.sqlite").read_bytes(), 0
    cosal.export(shutil.copytree(out, tmp_path / "sound"), "masks,maps")
    holes = [whole[:start] + bytes(2000) + whole[start + 2000 :] for start in range(0, len(whole) - 2000, 4096 + 700)]
    for number, content in enumerate([whole[: len(whole) // 2], b"text" * 500, b"", *holes]):
        copy = shutil.copytree(out, tmp_path / f"copy {number}")
        (copy / ".cosal/ledger.sqlite").write_bytes(content)
        done = command("export", copy, "--save", "masks,maps")
        if done.returncode:
            assert (done.returncode, done.stderr.count("\n"), "ledger.sqlite is damaged" in done.stderr) == (2, 1, True)
            refused += 1
        else:
            assert contents(copy) == contents(tmp_path / "sound")
    assert refused > 10


def test_other_weights_redo_a_run(photos, out, fast, monkeypatch):
    cosal.run(photos, out, fast)
    monkeypatch.setattr("cosal.runs.jobs.weights_digest", lambda: "retrained")
    assert cosal.run(photos, out, fast).marked == 4
