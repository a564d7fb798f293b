// Where the user is. It is kept in the browser's history, so that Back and a reload work.
//
// A place is a group's gallery or a class's wall. It may have an open `photo`, and then has the `order` to go on in.

import { all } from "./dom.js";
import { inTurn } from "./turns.js";

const screens = {};
export let place = { group: 0 };
let arrived = null;

const screenOf = ({ photo, category }) =>
  photo !== undefined ? "editor" : category !== undefined ? "wall" : "gallery";

export function defineScreen(name, show) {
  screens[name] = show;
}

function addressOf({ group, category, photo }) {
  const parts = category === undefined ? [group] : [`class=${encodeURIComponent(category.toWellFormed())}`];
  return `#${[...parts, ...(photo === undefined ? [] : [photo])].join("/")}`;
}

function placeInAddress() {
  const [first, photo] = location.hash.slice(1).split("/");
  const category = new URLSearchParams(first).get("class");
  return { group: Number(first) || 0, category: category ?? undefined, photo: photo ? Number(photo) : undefined };
}

async function show(next) {
  const earlier = place;
  place = next;
  document.body.dataset.screen = screenOf(place);
  await screens[screenOf(place)](earlier);
}

/** Change the place without showing it anew. */
export function amend(changes) {
  place = { ...place, ...changes };
  history.replaceState(place, "", addressOf(place));
}

export function moveTo(changes) {
  const next = { ...place, ...changes };
  history.replaceState(next, "", addressOf(next));
  return show(next);
}

export function visit(next) {
  history.pushState(next, "", addressOf(next));
  return show(next);
}

export const openPhoto = (photo, order) => visit({ ...place, photo, order, isAbove: true });

export async function leavePhoto() {
  if (place.photo === undefined) return;
  // If Back has been pressed meanwhile, the browser has left the photo already.
  if (!place.isAbove || history.state?.photo === undefined) return moveTo({ photo: undefined, order: undefined });
  await new Promise((resolve) => {
    arrived = resolve;
    history.back();
  });
  return show(history.state);
}

export async function start() {
  const { photo, ...below } = placeInAddress();
  if (history.state) return show(history.state);
  await moveTo(below);
  if (photo !== undefined) await openPhoto(photo);
}

window.addEventListener("popstate", ({ state }) => {
  for (const dialog of all("dialog")) dialog.close();
  if (arrived) arrived();
  else
    inTurn(() => moveTo({ category: undefined, photo: undefined, order: undefined, ...(state ?? placeInAddress()) }));
  arrived = null;
});
