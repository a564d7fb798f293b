// Which part of the photo is in sight. Photo points are in its own full-size pixels.

import { $, setAttributes } from "./dom.js";
import { ARROWS } from "./keys.js";
import { address } from "./server.js";

const MARGIN = 16;
const [MOST_SCALE, ZOOM_STEP, PAN_STEP] = [40, 1.4, 40];
const LARGE_SIDE = 2048; // The size of the picture that every photo opens with.

const stage = $("#stage");
export const view = { photo: null, scale: 1, centre: [0, 0], isFitted: true };
let detailTimer;

const halfStage = () => [stage.clientWidth / 2, stage.clientHeight / 2];
const sides = () => [view.photo.width, view.photo.height];
const fittingScale = () =>
  Math.max(1e-3, Math.min(...halfStage().map((half, i) => (2 * (half - MARGIN)) / sides()[i])));
const toPhoto = (point) => point.map((value, i) => view.centre[i] + (value - halfStage()[i]) / view.scale);

export function onStage(event) {
  const { left, top } = stage.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

export const pointOf = (event) => toPhoto(onStage(event));

function place() {
  if (!view.photo) return;
  if (view.isFitted) Object.assign(view, { scale: fittingScale(), centre: sides().map((side) => side / 2) });
  view.centre = view.centre.map((value, i) => Math.min(sides()[i], Math.max(0, value)));
  const [x, y] = halfStage().map((half, i) => half - view.scale * view.centre[i]);
  $("#world").setAttribute("transform", `translate(${x} ${y}) scale(${view.scale})`);
  clearTimeout(detailTimer);
  detailTimer = setTimeout(loadDetail, 120);
}

/** Once the opening picture would be enlarged, lay the photo's own pixels over the part in sight. */
async function loadDetail() {
  const { photo } = view;
  const longest = photo && Math.max(...sides());
  if (longest <= LARGE_SIDE || view.scale * devicePixelRatio * longest <= LARGE_SIDE) return;
  const [left, top] = toPhoto([0, 0]).map((value) => Math.max(0, Math.floor(value)));
  const [right, bottom] = toPhoto(halfStage().map((half) => 2 * half)).map((value, i) =>
    Math.min(sides()[i], Math.ceil(value)),
  );
  const image = Object.assign(new Image(), { src: address(`photos/${photo.id}/detail`, { left, top, right, bottom }) });
  const isLoaded = await image.decode().then(
    () => true,
    () => false,
  );
  if (!isLoaded || view.photo !== photo) return;
  setAttributes($("#detail"), { href: image.src, x: left, y: top, width: right - left, height: bottom - top });
}

/** Show a photo, whose picture has loaded, or none. */
export function showPhoto(photo, src) {
  Object.assign(view, { photo, isFitted: true });
  $("#crosshair").hidden = true;
  $("#world").classList.toggle("is-empty", !photo);
  $("#detail").removeAttribute("href");
  if (!photo) return;
  setAttributes($("#photo"), { href: src, width: photo.width, height: photo.height });
  setAttributes($("#canvas"), { width: photo.width, height: photo.height });
  place();
}

function zoom(factor, fixed = view.centre) {
  if (!view.photo) return;
  const scale = Math.min(Math.max(MOST_SCALE, fittingScale()), Math.max(fittingScale() / 2, view.scale * factor));
  const centre = view.centre.map((value, i) => fixed[i] + ((value - fixed[i]) * view.scale) / scale);
  Object.assign(view, { scale, centre, isFitted: false });
  place();
}

/** Move the view by so many pixels of the screen. */
export function pan(offsets) {
  Object.assign(view, { centre: view.centre.map((value, i) => value + offsets[i] / view.scale), isFitted: false });
  place();
}

export function bringIntoSight(point) {
  const offsets = point.map((value, i) => (value - view.centre[i]) * view.scale);
  if (offsets.some((offset, i) => Math.abs(offset) > halfStage()[i])) pan(offsets);
}

new ResizeObserver(place).observe(stage);
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), pointOf(event));
});
document.addEventListener("keydown", (event) => {
  if (!(event.shiftKey && ARROWS[event.key] && stage.checkVisibility()) || $("dialog[open]")) return;
  event.preventDefault();
  $("#crosshair").hidden = false;
  pan(ARROWS[event.key].map((sign) => sign * PAN_STEP));
});
$("#zoom-in").onclick = () => zoom(ZOOM_STEP);
$("#zoom-out").onclick = () => zoom(1 / ZOOM_STEP);
$("#zoom-fit").onclick = () => {
  view.isFitted = true;
  place();
};
