// One photo: opening it, sending its edits, and moving on.

import { $, count, setHeading } from "./dom.js";
import { inOrder } from "./gallery.js";
import { cancelDrag } from "./gestures.js";
import { say } from "./messages.js";
import { drawObjects, outlineOf, select } from "./objects.js";
import { amend, defineScreen, leavePhoto, moveTo, place } from "./places.js";
import { learnColours, loadRun, run } from "./run.js";
import { address, ask, CONFLICT, NO_CHANGE, whyMissing } from "./server.js";
import { inTurn } from "./turns.js";
import { showPhoto, view } from "./viewport.js";

const GLANCE = 300; // In milliseconds. Nobody has seen a photo sooner.
const SELECTING = ["pick", "next guess", "take", "cut", "merge"]; // What these make is selected.

export let opened = null;
let shownAt = 0;
let unsent = 0; // Edits that wait their turn, or an answer.
let conflicts = 0;
let unsaved = []; // Why the latest edits failed. Undo is meant for those, not for the saved ones before.

function showStatus() {
  const marked = `${opened.present ? count(opened.count, "object") : "no object found"}, confidence ${opened.confidence.toFixed(2)}`;
  const saved = opened.present ? `${count(opened.count, "object")}, saved as a label` : "saved as not in this photo";
  const status = opened.labelled ? saved : `${marked}${opened.method === run.method ? "" : `, by ${opened.method}`}`;
  setHeading(opened.file_name, `${place.order.indexOf(opened.id) + 1} of ${place.order.length} · ${status}`);
  // A quick undo must not be dropped while the edit before it is under way.
  const able = {
    undo: opened.can_undo || unsaved.length,
    redo: opened.can_redo,
    release: opened.labelled,
    "next guess": opened.can_guess,
  };
  for (const [action, isAble] of Object.entries(able)) $(`[data-edit='${action}']`).disabled = !(isAble || unsent);
}

function take(answer) {
  Object.assign(opened, answer);
  learnColours(answer.colours);
  drawObjects(answer.objects, answer.near_misses);
  document.dispatchEvent(new Event("objects"));
}

async function loadPicture(src) {
  await Object.assign(new Image(), { src })
    .decode()
    .catch(async () => Promise.reject(new Error(await whyMissing(src))));
}

async function showEditor() {
  cancelDrag();
  showPhoto(null); // Until the new picture is there, nothing can be drawn or accepted on the old one.
  $("#readiness").hidden = true;
  $("#missing").textContent = "";
  document.activeElement.blur();
  if (!run.photos.length) await loadRun();
  if (!(place.photo in run.photos)) return leavePhoto();
  opened = run.photos[place.photo];
  unsaved = [];
  if (!place.order) amend({ order: inOrder(run.groups[opened.group].photos).map((photo) => photo.id) });
  showStatus();
  const [position, src] = [place.order.indexOf(opened.id), address(`photos/${opened.id}/large`)];
  const next = place.order.slice(position + 1, position + 3);
  try {
    const [answer] = await Promise.all([ask(`photos/${opened.id}/open`, { next }), loadPicture(src)]);
    showPhoto(opened, src);
    select([]);
    take(answer);
    showStatus();
    shownAt = performance.now();
    watchReadiness(opened);
    if (next.length) new Image().src = address(`photos/${next[0]}/large`);
  } catch (error) {
    $("#missing").textContent = error.message;
  }
}

async function watchReadiness(photo) {
  const show = (textContent, className) => Object.assign($("#readiness"), { hidden: false, textContent, className });
  show("Preparing this photo for clicks…", "");
  while (true) {
    const {
      has_sam,
      trouble,
      isReady = true,
    } = await ask(`photos/${photo.id}/ready`).catch((error) => ({ trouble: error.message, isReady: false }));
    if (opened !== photo || place.photo !== photo.id) return;
    if (!isReady) return show(trouble, "");
    show(has_sam ? "Ready for clicks" : `Ready for clicks · ${trouble ?? "finer outlines are on their way"}`, "ready");
    if (has_sam || trouble) return;
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
}

/** A click's outline is shown first, since saving it takes longer on a large photo. */
async function preview(edit) {
  const outline = await ask(`photos/${opened.id}/outline`, edit);
  const path = outline && outlineOf(outline, edit.mode === "remove" ? "outline removes" : "outline");
  if (path) $("#pending").append(path);
  return path;
}

async function send(edit) {
  if (edit.action === "undo" && unsaved.length)
    return say(`${unsaved.pop()} There was nothing of yours to undo.`, true);
  const before = new Set(opened.objects.map((each) => each.key));
  let outline;
  try {
    const versioned = { ...edit, version: opened.version };
    if (edit.action === "pick") outline = await preview(versioned);
    take(await ask(`photos/${opened.id}/edit`, versioned));
  } catch (error) {
    if (!["undo", "redo", "next guess"].includes(edit.action)) unsaved.push(error.message);
    if (error.status === NO_CHANGE) {
      opened.can_guess = edit.action === "pick";
      return say(error.message);
    }
    if (error.status === CONFLICT) {
      take(await ask(`photos/${opened.id}/open`, {}));
      conflicts++;
    }
    throw error;
  } finally {
    outline?.remove();
  }
  unsaved = [];
  const made = opened.objects.map((each) => each.key).filter((key) => !before.has(key));
  // The server lists the objects by size, and a new one is smaller than the one that it was cut from.
  if (made.length && (SELECTING.includes(edit.action) || edit.keys?.length)) select(made.slice(-1));
}

/**
 * An edit is for the photo that was in sight, even if a step that leaves it is still waiting its turn.
 * `makeEdit` is called in its turn, when the objects are as the earlier edits have left them.
 */
export function queueEdit(makeEdit, afterwards = () => {}, always = () => {}) {
  const [meant, seen] = [view.photo, conflicts];
  if (!meant) return say("That did not count, since no photo was in sight.", true);
  unsent++;
  showStatus();
  inTurn(async () => {
    try {
      if (place.photo !== meant.id) throw new Error(`${meant.file_name} had been left, so that step did not count.`);
      const edit = makeEdit();
      if (edit && seen !== conflicts) {
        if (edit.action === "undo") unsaved.pop();
        else unsaved.push("This photo was changed in another tab.");
        throw new Error("This photo was changed in another tab, so your last steps were not saved.");
      }
      if (edit) await send(edit);
    } finally {
      unsent--;
      always();
      if (place.photo === opened.id) showStatus();
    }
    await afterwards();
  });
}

function step(offset) {
  if (place.photo === undefined) return;
  const photo = place.order[place.order.indexOf(place.photo) + offset];
  return photo === undefined ? leavePhoto() : moveTo({ photo });
}

$("#accept").onclick = (event) => {
  if (view.photo && (event.detail > 1 || performance.now() - shownAt < GLANCE)) {
    return say("That second press did not count, so that no photo is accepted unseen.");
  }
  queueEdit(
    () => ({ action: "accept" }),
    () => step(1),
  );
};
$("#previous").onclick = () => inTurn(() => step(-1));
$("#next").onclick = () => inTurn(() => step(1));
$("#back").onclick = () => inTurn(leavePhoto);
window.addEventListener("beforeunload", (event) => unsent && event.preventDefault());
defineScreen("editor", showEditor);
