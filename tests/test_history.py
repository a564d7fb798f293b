"""Generated sequences of steps in a review, against a reference that is two plain lists a photo or group."""

import json
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import cosal
from cosal.core.instances import connected_instances, union
from cosal.core.maps import resize, resize_mask
from cosal.core.method import Prediction
from cosal.formats.masks import read_mask
from cosal.review.catalogue import Catalogue
from cosal.review.corrections import ConflictError, Corrections
from cosal.review.drafts import Draft
from cosal.runs.folder import open_folder
from cosal.runs.records import Packed
from cosal.runs.results import full_size_result

SHAPE, NAMES = (90, 120), ("a", "b", "own")
names, ways, columns = st.sampled_from(NAMES), st.sampled_from([-1, 1]), st.integers(0, 5)


def stripe(column):
    return np.broadcast_to(np.arange(SHAPE[1]) // 20 == column, SHAPE)


class Timeline:
    def __init__(self, state):
        self.past, self.future = [state], []

    def take(self, state):
        self.past, self.future = [*self.past, state], []

    def travel(self, way):
        """Return whether there was a step to undo or redo."""
        source, target = (self.past, self.future) if way < 0 else (self.future, self.past)
        can_move = len(source) > (way < 0)
        if can_move:
            target.append(source.pop())
        return can_move


class Review(RuleBasedStateMachine):
    def __init__(self, template):
        super().__init__()
        self.root = shutil.copytree(template, Path(tempfile.mkdtemp()) / "out")
        self.stack, self.users_file = ExitStack(), (self.root / "labels/own.png").read_bytes()
        images = json.loads((template.parent / "first.json").read_text())["images"]
        first = {
            each["name"]: (read_mask(template.parent / f"first/{each['name']}.png"), each["confidence"])
            for each in images
        }
        self.labels = {name: Timeline(stripe(0) if name == "own" else None) for name in NAMES}
        self.predictions, self.cause = Timeline(first), 0
        self.restart(killed=True)

    def shown(self, name):
        label = self.labels[name].past[-1]
        return self.predictions.past[-1][name] if label is None else (label, 1.0)

    @rule(killed=st.booleans())
    def restart(self, killed):
        if not killed:
            self.review.close()
        elif hasattr(self, "review"):
            self.review.finish(NAMES)
        self.stack.close()
        self.review = Corrections(self.stack.enter_context(open_folder(self.root, must_hold_run=True)), mock.Mock())
        self.catalogue = Catalogue(self.review)

    def version(self, name):
        self.review.finish([name])
        return self.review.version(name)

    @rule(
        name=names,
        column=columns,
        kind=st.sampled_from(["add", "remove", "accept", "absent"]),
        again=st.none() | columns,
    )
    def edit(self, name, column, kind, again):
        def change(mask):
            return {
                "add": mask | stripe(column),
                "remove": mask & ~stripe(column),
                "accept": mask,
                "absent": mask & False,
            }[kind]

        def change_objects(objects):
            return connected_instances(change(union(objects, SHAPE)))[0]

        before = self.shown(name)[0]
        version = self.review.correct(name, self.version(name), change_objects, accepts=True)
        if again is not None:  # As after "Another outline".
            column = again
            self.review.correct(name, version, change_objects, amend=True)
        self.labels[name].take(change(before))

    @rule(name=names)
    def unlock(self, name):
        self.review.release(name, self.version(name))
        if self.labels[name].past[-1] is not None:
            self.labels[name].take(None)

    @rule(name=names, way=ways)
    def travel(self, name, way):
        if self.labels[name].travel(way):
            self.review.travel(name, self.version(name), way)
        else:
            with pytest.raises(cosal.UsageError, match="nothing to"):
                self.review.travel(name, self.version(name), way)

    @rule(name=names, way=ways)
    def travel_on_a_full_disk(self, name, way):
        version = self.version(name)
        with (
            mock.patch("cosal.review.corrections.save_label", side_effect=OSError),
            pytest.raises((OSError, cosal.UsageError)),
        ):
            self.review.travel(name, version, way)
        assert self.review.version(name) == version

    @rule(name=names)
    def undo_from_a_stale_tab(self, name):
        stale = self.version(name)
        self.edit(name, 0, "accept", None)
        with pytest.raises(ConflictError):
            self.review.travel(name, stale, -1)

    @rule(column=columns, are_drafts=st.booleans(), presses=st.integers(1, 2))
    def apply(self, column, are_drafts, presses):
        self.cause += 1
        found = Prediction(stripe(column).astype(np.float32), self.cause / 1000)
        packed = Packed.of(full_size_result(found, self.review.records["a"], SHAPE, False)[0])
        for _ in range(presses):
            self.review.apply(
                "",
                str(self.cause),
                dict.fromkeys(NAMES, Draft(found, "consensus", lambda: packed) if are_drafts else packed),
            )
        if new := {name: (stripe(column), found.confidence) for name in NAMES if self.labels[name].past[-1] is None}:
            self.predictions.take(self.predictions.past[-1] | new)

    @rule(way=ways)
    def travel_group(self, way):
        version = next(self.catalogue.group_cards())["version"]
        if self.predictions.travel(way):
            self.review.travel_group("", version, way)
        with pytest.raises((ConflictError, cosal.UsageError)):
            self.review.travel_group("", version, way)

    @invariant()
    def it_is_as_the_reference_says(self):
        for name, labels in self.labels.items():
            card, (mask, confidence) = self.catalogue.card(name), self.shown(name)
            expected = confidence, mask.any(), labels.past[-1] is not None, len(labels.past) > 1, bool(labels.future)
            assert tuple(card[key] for key in ("confidence", "present", "labelled", "can_undo", "can_redo")) == expected
            if name not in self.review.drafted():
                assert np.array_equal(read_mask(self.root / "masks" / f"{name}.png"), mask)
            if name != "own":
                file = self.root / "labels" / f"{name}.png"
                assert np.array_equal(read_mask(file), mask) if card["labelled"] else not file.exists()
        card = next(self.catalogue.group_cards())
        assert (card["can_undo"], card["can_redo"]) == (len(self.predictions.past) > 1, bool(self.predictions.future))
        assert (self.root / "labels/own.png").read_bytes() == self.users_file

    def teardown(self):
        self.stack.close()
        shutil.rmtree(self.root.parent)


def test_any_sequence_of_steps(cups, fast, tmp_path, save):
    for name, (pixels, _) in zip(NAMES, cups, strict=False):
        save(resize(pixels, SHAPE), tmp_path / "in" / f"{name}.png")
    cosal.run(tmp_path / "in", tmp_path / "out", fast, save="masks")
    shutil.copytree(tmp_path / "out/masks", tmp_path / "first")
    shutil.copy(tmp_path / "out/results.json", tmp_path / "first.json")
    save(resize_mask(stripe(0), SHAPE).copy(), tmp_path / "out/labels/own.png")
    cosal.export(tmp_path / "out", "masks")
    run_state_machine_as_test(
        lambda: Review(tmp_path / "out"), settings=settings(max_examples=40, stateful_step_count=30)
    )
