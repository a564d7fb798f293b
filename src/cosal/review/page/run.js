// The run, as the server last described it.

import { element } from "./dom.js";
import { ask } from "./server.js";

export const run = { groups: [], photos: [], classes: [] };

export async function loadRun() {
  Object.assign(run, await ask("run"));
  for (const group of run.groups) group.photos = [];
  for (const photo of run.photos) run.groups[photo.group].photos.push(photo);
}

export const isDoubtful = (photo) => photo.confidence < run.doubtful;
export const baseName = (photo) => photo.file_name.split("/").at(-1);

/** Take up the classes that an edit has brought in. */
export function learnColours(colours) {
  for (const [name, colour] of Object.entries(colours)) {
    if (!run.classes.some((each) => each.name === name)) run.classes.push({ name, colour, count: 0 });
  }
}

export function colourOf(name) {
  const colour = run.classes.find((each) => each.name === name)?.colour ?? [255, 255, 255];
  return `rgb(${colour.join(" ")})`;
}

export function classButton(name, onclick, ...children) {
  const dot = element("i", { className: "dot" });
  dot.style.background = colourOf(name);
  return element("button", { type: "button", onclick }, dot, element("span", {}, name), ...children);
}
