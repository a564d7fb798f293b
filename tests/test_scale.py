"""Saved models, sampling, batches and Ray."""

import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import ray
from composites import compose
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from test_nothing_lost import contents

import cosal
from cosal.core.maps import jaccard
from cosal.core.records import ImageRecord
from cosal.core.workers import Budget, Workers
from cosal.formats.format import Marked
from cosal.formats.masks import read_mask


@pytest.mark.parametrize("labelled", [False, True])
def test_a_saved_model_marks_exactly_as_detect_does(labelled, fast, cups, tmp_path):
    photos, labels = [pixels for pixels, _ in cups[:4]], {0: cups[0][1]} if labelled else None
    fast.fit(photos, labels).save(tmp_path / "cup.safetensors")
    assert (tmp_path / "cup.safetensors").stat().st_size < 1.2e6
    stray = compose("grass", [("cat", 0.5, 0.5, 0.6)])[0]
    *seen, new, absent = cosal.load(tmp_path / "cup.safetensors").predict([*photos[1:], cups[5][0], stray])
    assert [each.map_png for each in seen] == [each.map_png for each in fast.detect(photos, labels)[1:]]
    assert (jaccard(new.mask, cups[5][1]) > 0.93, absent.present) == (True, False)


def test_one_labelled_photo_makes_a_model_on_the_command_line(command, riders, tmp_path, save):
    save(riders[0][0], tmp_path / "learn" / "a.jpg")
    save(riders[0][1]["astronaut"], tmp_path / "labels" / "a.png")
    save(riders[1][0], tmp_path / "new" / "b.jpg")
    model = tmp_path / "model.safetensors"
    assert "share no object" in command("fit", tmp_path / "learn", "-o", model).stderr
    assert command("fit", tmp_path / "learn", "-o", model, "--labels", tmp_path / "labels").returncode == 0
    run = ["run", tmp_path / "new", "-o", tmp_path / "out", "--model", model]
    assert command(*run, "--assume-present").returncode == 0
    assert jaccard(read_mask(tmp_path / "out" / "masks" / "b.png"), riders[1][1]["astronaut"]) > 0.85
    assert "cannot change now" in command(*run, "--quality", "best").stderr


def test_other_files_are_neither_loaded_nor_replaced(fast, cups, tmp_path):
    model, path = fast.fit([pixels for pixels, _ in cups[:2]]), tmp_path / "model.safetensors"
    model.save(path)
    with safe_open(path, "np") as file:
        about = file.metadata()["cosal"]
    save_file(load_file(path), tmp_path / "newer", {"cosal": about.replace('"format": 2', '"format": 3')})
    save_file(
        load_file(path),
        tmp_path / "retrained",
        {"cosal": about.replace('"format": 2', '"format": 1, "descriptors": "0"')},
    )
    save_file({"lens": np.zeros(1)}, tmp_path / "part", {"cosal": about})
    save_file({"lens": np.zeros(1)}, tmp_path / "other")
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-9])
    content = path.read_bytes()
    (tmp_path / "zeroed").write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    (tmp_path / "flipped").write_bytes(content[:-99] + bytes([content[-99] ^ 1]) + content[-98:])
    for name, cause in {
        "zeroed": "damaged",
        "flipped": "damaged",
        "newer": "newer cosal",
        "retrained": "weights that no release had",
        "part": "damaged",
        "other": "not a cosal model",
        "cut": "damaged",
    }.items():
        with pytest.raises(cosal.UsageError, match=cause):
            cosal.load(tmp_path / name)
    with pytest.raises(cosal.UsageError, match="choose another name"):
        model.save(tmp_path / "other")
    with pytest.raises(cosal.UsageError, match="only the photos that it was fitted on"):
        cosal.Detector("saef").fit([cups[0][0]])


@pytest.fixture
def many(cups, tmp_path, save):
    for index in range(14):
        save(
            cups[index % 6][0][index:],
            tmp_path / "in" / ("big" if index < 10 else f"small {index % 2}") / f"{index}.jpg",
        )
    return tmp_path / "in"


def test_a_big_group_is_sampled_by_content_and_resumes_midway(many, tmp_path):
    detector, photos = cosal.Detector(references=2), sorted((many / "big").iterdir())
    forward, backward = detector.detect(photos), detector.detect(photos[::-1])
    assert [each.map_png for each in forward] == [each.map_png for each in backward[::-1]]

    def interrupt(stage, done, total):
        if (stage, done) == ("photos", 7):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cosal.run(many / "big", tmp_path / "out", detector, progress=interrupt)
    assert cosal.run(many / "big", tmp_path / "out", detector).marked == 3
    assert [(tmp_path / "out" / "maps" / f"{path.stem}.png").read_bytes() for path in photos] == [
        each.map_png for each in forward
    ]


def test_on_ray_the_files_are_those_of_a_local_run_though_a_worker_is_killed(many, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setattr("cosal.runs.cluster.BATCH", 2)
    monkeypatch.chdir(tmp_path)
    (many / "small 0" / "broken.jpg").write_text("no photo")
    detector, killed = cosal.Detector(references=2), []

    def kill_a_busy_worker(stage, done, total):
        if (stage, done) == ("photos", 2):
            listing = os.popen("ps -eo pid,ppid,args").read().splitlines()
            ours = {str(each.process.pid) for each in ray._private.worker.global_worker.node.all_processes["raylet"]}
            killed.extend(
                [int(line.split()[0]) for line in listing if "ray::_mark" in line and line.split()[1] in ours][:1]
            )
            os.kill(killed[0], signal.SIGKILL)

    cluster = ray.init(
        "local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=10**8
    )
    try:
        summary = cosal.run(
            "in",
            "spread",
            detector,
            cluster=cluster.address_info["gcs_address"],
            save="maps,report,coco",
            progress=kill_a_busy_worker,
        )
        cosal.run("in", "spread kinds", detector, cluster=cluster.address_info["gcs_address"], discover=True)
    finally:
        ray.shutdown()
    cosal.run("in", "local", detector, save="maps,report,coco")
    assert (len(killed), len(summary.images), len(summary.skipped)) == (1, 14, 1)
    assert contents(tmp_path / "spread") == contents(tmp_path / "local")
    assert cosal.run("in", "local kinds", detector, discover=True).classes
    assert contents(tmp_path / "spread kinds") == contents(tmp_path / "local kinds")


def test_an_address_without_a_cluster_is_refused(command, many, tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        done = command("run", many, "-o", tmp_path / "out", "--cluster", f"127.0.0.1:{silent.getsockname()[1]}")
    assert (done.returncode, "cannot reach a Ray cluster" in done.stderr) == (2, True)
    assert not (tmp_path / "out").exists()


def test_a_budget_holds_on_any_number_of_threads():
    budget, held, peaks, lock = Budget(10), [], [], threading.Lock()

    def work(amount):
        with budget.taking(amount), budget.taking(amount):
            with lock:
                held.append(amount)
                peaks.append(list(held))
            time.sleep(0.01)
            held.remove(amount)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [4, 3, 25, 4, 6, 1] * 4))
    assert all(sum(peak) <= 10 or peak == [25] for peak in peaks)
    assert max(map(len, peaks)) > 1


def test_two_photos_are_read_for_export_side_by_side():
    meeting = SimpleNamespace(photo=SimpleNamespace(pixels=threading.Barrier(2, timeout=30).wait))
    photos = [Marked(ImageRecord("", ""), meeting, {}) for _ in range(2)]
    assert sorted(Workers(count=2).quietly(lambda marked: marked.pixels, photos)) == [0, 1]
