// The open photo's objects and near misses: drawing them, and selecting among them.

import { $, count, svgElement } from "./dom.js";
import { colourOf } from "./run.js";
import { bringIntoSight, view } from "./viewport.js";

let shown = []; // The objects, and then the near misses.
const selected = new Set();

const scalesOf = ({ shape }) => [view.photo.width / shape[1], view.photo.height / shape[0]];
const areaOf = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);

/** An outline runs through the centres of pixels, in a copy of the photo that may have another size. */
export function outlineOf(object, className = "") {
  const transform = `scale(${scalesOf(object).join(" ")}) translate(0.5 0.5)`;
  return svgElement("path", { d: object.path, transform, class: className });
}

export const selection = (isNearMiss = false) =>
  shown.filter((each) => selected.has(each.key) && each.isNearMiss === isNearMiss);

function showSelection() {
  for (const { outline, key } of shown) outline.classList.toggle("selected", selected.has(key));
  const [objects, [missed]] = [selection(), selection(true)];
  const one = objects.length === 1 ? objects[0] : missed;
  const score = one?.score < 1 ? `, ${one.score.toFixed(2)}` : "";
  const several = objects.length ? `${count(objects.length, "object")} selected` : "Nothing selected";
  $("#selection").textContent = one ? `Selected: ${one.isNearMiss ? "a faint " : ""}${one.category}${score}` : several;
}

export function select(keys) {
  selected.clear();
  for (const key of keys) selected.add(key);
  showSelection();
}

export function drawObjects(objects, nearMisses) {
  const drawn = (isNearMiss) => (object) => {
    const outline = outlineOf(object, isNearMiss ? "near-miss" : "object");
    outline.style.color = colourOf(object.category);
    outline.dataset.category = object.category;
    return { ...object, outline, isNearMiss };
  };
  const [sure, faint] = [objects.map(drawn(false)), nearMisses.map(drawn(true))];
  shown = [...sure, ...faint];
  $("#objects").replaceChildren(...sure.map((each) => each.outline));
  $("#near-misses").replaceChildren(...faint.map((each) => each.outline));
  $("#inside").replaceChildren(...objects.map((each) => outlineOf(each)));
  showSelection();
}

/** Return the smallest object at a point of the photo, or else the smallest near miss. */
export function objectAt([x, y]) {
  const holds = (object) => {
    const [across, down] = scalesOf(object);
    return object.outline.isPointInFill(new DOMPoint(x / across - 0.5, y / down - 0.5));
  };
  return shown.filter(holds).toSorted((a, b) => a.isNearMiss - b.isNearMiss || areaOf(a) - areaOf(b))[0];
}

export function toggle({ key }, keepsOthers) {
  const others = keepsOthers ? [...selected].filter((each) => each !== key) : [];
  select(selected.has(key) && (keepsOthers || selected.size === 1) ? others : [...others, key]);
}

export function selectNext(offset, keepsOthers) {
  const index = shown.findIndex((each) => each.key === [...selected].at(-1));
  const next = shown.at(index < 0 ? Math.min(0, offset) : (index + offset) % shown.length);
  if (!next) return;
  select([...(keepsOthers ? selected.difference(new Set([next.key])) : []), next.key]);
  bringIntoSight(scalesOf(next).map((scale, i) => (scale * (next.box[i] + next.box[i + 2])) / 2));
}
