// The lists of groups, classes and skipped photos.

import { $, all, count, element, press } from "./dom.js";
import { listFailures } from "./messages.js";
import { place, visit } from "./places.js";
import { classButton, isDoubtful, run } from "./run.js";
import { inTurn } from "./turns.js";

function groupButton({ title, photos }, group) {
  const onclick = () => inTurn(() => visit({ group }));
  const doubtful = element("b", { title: "Doubtful photos" }, `${photos.filter(isDoubtful).length || ""}`);
  const size = element("small", {}, `${photos.length}`);
  return element("button", { type: "button", onclick }, element("span", {}, title), doubtful, size);
}

function wallButton({ name, count }) {
  const onclick = () => inTurn(() => visit({ group: place.group, category: name }));
  return classButton(name, onclick, element("small", {}, `${count}`));
}

export function drawSidebar() {
  const [groups, classes] = [run.groups.map(groupButton), run.classes.map(wallButton)];
  $("#groups").replaceChildren(...groups);
  $("#classes").replaceChildren(...classes);
  const wall = run.classes.findIndex((each) => each.name === place.category);
  press(all("#lists button"), place.category === undefined ? groups[place.group] : classes[wall]);
  $("#skipped").hidden = !run.skipped.length;
  $("#skipped summary").textContent = `${count(run.skipped.length, "photo")} skipped`;
  $("#skipped ul").replaceChildren(...listFailures(run.skipped).map((text) => element("li", {}, text)));
}
