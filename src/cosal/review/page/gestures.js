// Turn the pointer's moves into clicks, boxes, lines and strokes. They are kept in the photo's own pixels, so zooming
// in the middle of one does not move it.

import { $, all, press, setAttributes, svgElement } from "./dom.js";
import { say } from "./messages.js";
import { onStage, pan, pointOf, view } from "./viewport.js";

const [LEAST_DRAG, LEAST_SIDE] = [16, 4]; // In the screen's pixels. A shorter drag is a click that slid.
const MOST_POINTS = 20000;

const stage = $("#stage");
let tool = "add";
let radius = 14;
let isSpaceDown = false;
let drag = null;
let pressedOn = null; // The photo that the last press was on.
let deliver;

const isPainting = (name) => ["brush", "erase"].includes(name);
const sides = () => [view.photo.width, view.photo.height];
const clipped = (point) => point.map((value, i) => Math.min(sides()[i], Math.max(0, value)));
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/** Return whether a path's bounds come within some distance of the photo. */
const reaches = (points, reach) =>
  sides().every(
    (side, i) => points.some((point) => point[i] > -reach) && points.some((point) => point[i] < side + reach),
  );

export function cancelDrag() {
  drag?.trace.remove();
  drag = null;
}

function drawTrace() {
  const { points, trace } = drag;
  const [[left, top], [right, bottom]] = [points[0], points.at(-1)];
  if (isPainting(drag.tool)) {
    setAttributes(trace, { d: `M${points[0]} ${points.join(" ")}`, "stroke-width": 2 * drag.radius });
  } else if (distance(points[0], points.at(-1)) * view.scale >= LEAST_DRAG) {
    const isLine = drag.tool === "split" && !drag.removes;
    trace.setAttribute(
      "d",
      isLine ? `M${left} ${top} ${right} ${bottom}` : `M${left} ${top}H${right}V${bottom}H${left}Z`,
    );
  }
}

function start(event) {
  if (drag) return cancelDrag(); // A second finger.
  if (!view.photo) return say("That click did not count, since no photo was in sight.", true);
  const removes = event.button === 2 || ["remove", "erase"].includes(tool);
  const trace = svgElement("path", { class: isPainting(tool) ? `stroke${removes ? " removes" : ""}` : "box" });
  const pans = isSpaceDown || event.button === 1;
  drag = { tool, removes, pans, trace, radius: radius / view.scale, points: [pointOf(event)], at: onStage(event) };
  drag.isFirstOnPhoto = pressedOn !== view.photo;
  pressedOn = view.photo;
  $("#pending").append(trace);
  if (!pans) drawTrace();
  stage.setPointerCapture(event.pointerId);
}

function move(event) {
  const [x, y] = onStage(event);
  const style = { left: `${x}px`, top: `${y}px`, width: `${2 * radius}px` };
  Object.assign($("#cursor").style, style, { display: isPainting(tool) ? "block" : "none" });
  if (drag?.pans) {
    pan([drag.at[0] - x, drag.at[1] - y]);
    drag.at = [x, y];
  } else if (drag && drag.points.length < MOST_POINTS) {
    drag.points.push(pointOf(event));
    drawTrace();
  }
}

/** Return what a drag amounts to, if anything. */
function gestureOf({ tool, points, radius }) {
  const ends = [points[0], points.at(-1)];
  if (isPainting(tool)) return reaches(points, radius) && { kind: "stroke", points, radius };
  if (distance(...ends) * view.scale < LEAST_DRAG) return reaches([ends[0]], 0) && { kind: "click", points: [ends[0]] };
  if (tool === "split" && !drag.removes) return reaches(ends, 0) && { kind: "line", points: ends };
  const [first, last] = ends.map(clipped);
  if (first.every((value, i) => Math.abs(value - last[i]) * view.scale >= LEAST_SIDE)) {
    return { kind: "box", points: [first, last] };
  }
  if (reaches(ends, 0)) say("That box was too thin to hold an object.");
  return null;
}

function end(event) {
  const gesture = drag && !drag.pans && gestureOf(drag);
  if (!gesture) return cancelDrag();
  const { tool, removes, trace } = drag;
  drag = null;
  deliver({ ...gesture, tool, removes, trace, withShift: event.shiftKey });
}

export function listenForGestures(handler) {
  deliver = handler;
}

stage.addEventListener("pointerdown", start);
stage.addEventListener("pointermove", move);
stage.addEventListener("pointerup", end);
stage.addEventListener("pointercancel", cancelDrag);
stage.addEventListener("pointerleave", () => $("#cursor").style.removeProperty("display"));
stage.addEventListener("contextmenu", (event) => event.preventDefault());
// The second half of a double click on a card lands here.
stage.addEventListener("mousedown", (event) => event.detail > 1 && drag?.isFirstOnPhoto && cancelDrag());
window.addEventListener("blur", () => {
  isSpaceDown = false;
});
for (const type of ["keydown", "keyup"]) {
  document.addEventListener(type, (event) => {
    if (event.key === " ") isSpaceDown = type === "keydown";
    if (event.key === "Escape" && drag) {
      event.preventDefault();
      cancelDrag();
    }
  });
}
$("#thinner").onclick = () => {
  radius = Math.max(1, radius / 1.4);
};
$("#thicker").onclick = () => {
  radius = Math.min(150, radius * 1.4);
};
$("#click-centre").onclick = (event) => {
  $("#crosshair").hidden = false;
  const where = { kind: isPainting(tool) ? "stroke" : "click", points: [view.centre], radius: radius / view.scale };
  deliver({ ...where, tool, removes: ["remove", "erase"].includes(tool), withShift: event.shiftKey });
};
for (const button of all("[data-tool]")) {
  button.onclick = () => {
    tool = button.dataset.tool;
    press(all("[data-tool]"), button);
  };
}
