// The crops of one class's objects, where many are rejected or reclassed at once.

import { makeCard, showCards } from "./cards.js";
import { askForClass } from "./dialogs.js";
import { $, count, setHeading } from "./dom.js";
import { say } from "./messages.js";
import { defineScreen, moveTo, openPhoto, place } from "./places.js";
import { baseName, loadRun, run } from "./run.js";
import { address, ask } from "./server.js";
import { drawSidebar } from "./sidebar.js";
import { inTurn } from "./turns.js";

let objects = [];
let anchor = 0; // A range starts here.
const selected = new Set();
const batches = []; // Each has the versions that it left its photos at.

const idOf = ({ photo, key }) => `${photo}/${key}`;

function showSelection() {
  for (const object of objects) object.card.ariaPressed = selected.has(idOf(object));
  const chosen = selected.size ? ` · ${selected.size} selected` : "";
  setHeading(place.category, `${count(objects.length, "object")}, least sure first${chosen}`);
}

function toggle(index, isRange) {
  if (!isRange) anchor = index;
  for (const id of objects.slice(Math.min(anchor, index), Math.max(anchor, index) + 1).map(idOf)) {
    if (isRange || !selected.delete(id)) selected.add(id);
  }
  showSelection();
}

function card({ photo, key, score }, index) {
  const open = (event) => {
    event.preventDefault();
    anchor = index;
    inTurn(() => place.photo === undefined && openPhoto(photo, [...new Set(objects.map((each) => each.photo))]));
  };
  const src = address(`photos/${photo}/crop`, { key, category: place.category });
  const isSure = score === 1 && run.photos[photo].labelled;
  return makeCard(src, baseName(run.photos[photo]), isSure ? "✓" : score.toFixed(2), {
    className: `card crop${isSure ? " labelled" : score < run.doubtful ? " doubtful" : ""}`,
    title: run.photos[photo].file_name,
    onclick: (event) => toggle(index, event.shiftKey),
    ondblclick: open,
    onkeydown: (event) => (event.key === "Enter" ? open(event) : undefined),
  });
}

async function showWall(earlier) {
  if (earlier.category !== place.category) {
    selected.clear();
    anchor = 0;
    objects = [];
    $("#wall").replaceChildren();
  }
  objects = await ask("objects", { name: place.category });
  await loadRun();
  for (const id of selected.difference(new Set(objects.map(idOf)))) selected.delete(id);
  for (const [index, object] of objects.entries()) object.card = card(object, index);
  drawSidebar();
  showCards(
    $("#wall"),
    objects.map((each) => each.card),
    anchor,
    ["This class has no objects."],
  );
  showSelection();
  $("#rename").hidden = !run.is_discovered;
}

function chosenObjects() {
  if (!selected.size) say("Select some objects first.");
  return objects.filter((each) => selected.has(idOf(each)));
}

/** Each photo takes one step, which its own Undo also takes back. */
async function edit(chosen, change, done) {
  const batch = new Map();
  try {
    for (const [photo, own] of Map.groupBy(chosen, (each) => each.photo)) {
      const step = { ...change, keys: own.map((each) => each.key), keeps_scores: true };
      const { version } = await ask(`photos/${photo}/edit`, { ...step, version: run.photos[photo].version });
      batch.set(photo, { before: run.photos[photo].version, after: version });
    }
  } finally {
    if (batch.size) batches.push(batch);
    anchor = Math.max(
      0,
      objects.findIndex((each) => idOf(each) === idOf(chosen[0])),
    );
    await moveTo({});
  }
  say(`${count(chosen.length, "object")} ${done}.`);
}

async function undo() {
  if (!batches.length) return say("Nothing that was done on the wall is left to undo.");
  try {
    for (const [photo, { before, after }] of batches.pop()) {
      const { version } = await ask(`photos/${photo}/edit`, { action: "undo", version: after });
      const earlier = batches.findLast((batch) => batch.get(photo)?.after === before);
      if (earlier) earlier.get(photo).after = version;
    }
  } finally {
    await moveTo({});
  }
}

$("#wall-reject").onclick = () => {
  const chosen = chosenObjects();
  selected.clear();
  if (chosen.length) inTurn(() => edit(chosen, { action: "delete" }, "rejected"));
};
$("#wall-reclass").onclick = () => {
  const chosen = chosenObjects();
  const reclass = (category) => edit(chosen, { action: "reclass", category }, `moved to ${category}`);
  if (chosen.length)
    askForClass(`The class of ${count(chosen.length, "object")}`, "Choose one, or type a new name.", reclass);
};
$("#wall-undo").onclick = () => inTurn(undo);
$("#rename").onclick = () => {
  const hint = "Type a new name, or choose a kind to merge it into. A merge cannot be undone.";
  askForClass(`Rename ${place.category}`, hint, async (wanted) => {
    const { name } = await ask("rename", { name: place.category, new: wanted });
    batches.length = 0;
    await moveTo({ category: name });
  });
};

defineScreen("wall", showWall);
