// What each gesture and button does to the open photo's objects.

import { askForClass } from "./dialogs.js";
import { $, all, press } from "./dom.js";
import { opened, queueEdit } from "./editor.js";
import { listenForGestures } from "./gestures.js";
import { giveKey } from "./keys.js";
import { say } from "./messages.js";
import { objectAt, selection, selectNext, toggle } from "./objects.js";
import { classButton, run } from "./run.js";
import { view } from "./viewport.js";

const CLASS_KEYS = "456789";
let chosen = { photo: null, name: "" }; // The class of new objects, which lasts for one photo and for those without any.

const keysOf = (objects) => objects.map((each) => each.key);
const classOfNew = () => (chosen.photo !== opened.id && opened.usual_class) || chosen.name;

function editFor({ kind, tool, removes, points, radius, withShift }) {
  const sides = [opened.width, opened.height];
  const edit = {
    points: points.map((point) => point.map((value, i) => Math.min(2, Math.max(-1, value / sides[i])))),
    keys: keysOf(selection()),
    category: classOfNew(),
  };
  if (kind === "line") return { ...edit, action: "cut" };
  if (kind === "stroke") {
    const share = Math.min(0.5, radius / Math.max(...sides));
    return { ...edit, action: "stroke", mode: removes ? "remove" : "add", radius: share };
  }
  const target = kind === "click" ? objectAt(points[0]) : undefined;
  const isObject = target && !target.isNearMiss;
  if (isObject && removes && tool !== "remove") return { action: "delete", keys: [target.key] };
  if (isObject && !removes && (tool === "add" || withShift)) return toggle(target, withShift);
  if (target && !removes && tool === "add") return { action: "take", keys: [target.key] };
  return { ...edit, action: "pick", mode: removes ? "remove" : tool };
}

/** Reclass the selection, if there is one. New objects take that class too. */
function chooseClass(name) {
  queueEdit(() => {
    chosen = { photo: opened.id, name };
    drawChips();
    if (selection().length) return { action: "reclass", keys: keysOf(selection()), category: name };
    return say(`New objects in this photo are now ${name}.`);
  });
}

function drawChips() {
  const names = [...new Set([...run.classes.map((each) => each.name), classOfNew()].filter(Boolean))];
  // Of many classes, only this photo's have a place.
  const own = new Set([classOfNew(), ...[...opened.objects, ...opened.near_misses].map((each) => each.category)]);
  const listed = names.filter((name) => names.length <= CLASS_KEYS.length || own.has(name));
  const chips = listed.map((name) => classButton(name, () => chooseClass(name)));
  for (const [index, chip] of chips.slice(0, CLASS_KEYS.length).entries()) giveKey(chip, CLASS_KEYS[index]);
  press(chips, chips[listed.indexOf(classOfNew())]);
  $("#chips").replaceChildren(...chips);
}

listenForGestures((gesture) => {
  const removeTrace = () => gesture.trace?.remove();
  queueEdit(() => editFor(gesture), undefined, removeTrace);
});
for (const button of all("[data-edit]")) {
  const action = button.dataset.edit;
  const needsSelection = ["delete", "merge", "take"].includes(action);
  button.onclick = () =>
    queueEdit(() => ({ action, keys: needsSelection ? keysOf(selection(action === "take")) : [] }));
}
$("#next-object").onclick = (event) => queueEdit(() => selectNext(1, event.shiftKey));
$("#previous-object").onclick = (event) => queueEdit(() => selectNext(-1, event.shiftKey));
$("#reclass").onclick = () => {
  if (!view.photo) return say("That did not count, since no photo was in sight.", true);
  askForClass("Choose a class", "It is for the selected objects, and for those that you add next.", chooseClass);
};
document.addEventListener("objects", drawChips);
