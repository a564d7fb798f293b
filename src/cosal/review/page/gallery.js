// A group's photos.

import { makeCard, showCards } from "./cards.js";
import { $, count, element, setHeading } from "./dom.js";
import { listFailures } from "./messages.js";
import { amend, defineScreen, openPhoto, place } from "./places.js";
import { baseName, isDoubtful, loadRun, run } from "./run.js";
import { address } from "./server.js";
import { drawSidebar } from "./sidebar.js";
import { inTurn } from "./turns.js";

const FILTERS = {
  all: () => true,
  doubtful: isDoubtful,
  absent: (photo) => !photo.present,
  changed: (photo) => !photo.labelled && changed.has(photo.id),
  labelled: (photo) => photo.labelled,
};
let changed = new Set();

export const inOrder = (photos) => photos.toSorted((a, b) => a.labelled - b.labelled || a.confidence - b.confidence);

function card(photo, order) {
  const src = address(`photos/${photo.id}/small`, { view: document.body.dataset.view, version: photo.version });
  const facts = [
    !photo.present && "absent",
    photo.count > 1 && `×${photo.count}`,
    ![null, run.method].includes(photo.method) && photo.method,
    photo.labelled ? "✓ label" : photo.confidence.toFixed(2),
  ];
  const marks = Object.keys(FILTERS).filter((name) => FILTERS[name](photo));
  return makeCard(src, baseName(photo), facts.filter(Boolean).join(" · "), {
    className: ["card", ...marks].join(" "),
    title: photo.note ?? photo.file_name,
    onclick: () => inTurn(() => place.photo === undefined && openPhoto(photo.id, order)),
  });
}

function filterButton(filter, photos) {
  const onclick = () => {
    amend({ filter });
    drawGallery();
  };
  const ariaPressed = filter === (place.filter ?? "all");
  const size = element("b", {}, `${photos.filter(FILTERS[filter]).length}`);
  return element("button", { type: "button", id: `show-${filter}`, ariaPressed, onclick }, filter, size);
}

function drawGallery(focusedPhoto) {
  const group = run.groups[place.group];
  changed = new Set(group.changed);
  const photos = inOrder(group.photos).filter(FILTERS[place.filter ?? "all"]);
  const order = photos.map((photo) => photo.id);
  setHeading(group.title, `${count(group.photos.length, "photo")}, least confident first`);
  $("#undo-apply").disabled = !group.can_undo;
  $("#redo-apply").disabled = !group.can_redo;
  $("#filters").replaceChildren(...Object.keys(FILTERS).map((filter) => filterButton(filter, group.photos)));
  const whenEmpty = group.photos.length
    ? [`No photo of this group is ${place.filter}.`]
    : ["No photo of this group could be marked.", ...listFailures(group.skipped)];
  showCards(
    $("#gallery"),
    photos.map((photo) => card(photo, order)),
    order.indexOf(focusedPhoto),
    whenEmpty,
  );
}

defineScreen("gallery", async (earlier) => {
  try {
    await loadRun();
  } finally {
    // If the server has stopped, what was last known is better than another group's photos.
    if (!(place.group in run.groups)) amend({ group: 0 });
    if (run.groups.length) {
      drawSidebar();
      drawGallery(earlier.photo);
    }
  }
});
