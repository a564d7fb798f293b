// The photo under edit: drawing it, zooming it, and turning the pointer's moves into clicks, boxes and strokes.
"use strict";

const stage = { photo: null, mask: null, scale: 1, x: 0, y: 0, tool: "add", radius: 14, drag: null, panning: false };
const canvas = $("#canvas");
const LEAST_BOX = 6;

function layer(draw) {
  const context = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  draw(context);
  return context.canvas;
}

/** The server's mask is grey. Drawing needs it as an alpha channel. */
function setMask(bitmap) {
  stage.mask = layer((context) => {
    context.drawImage(bitmap, 0, 0);
    const image = context.getImageData(0, 0, canvas.width, canvas.height);
    const pixels = new Uint32Array(image.data.buffer);
    for (let index = 0; index < pixels.length; index++) pixels[index] = pixels[index] & 0xff ? 0xffa0ff40 : 0;
    context.putImageData(image, 0, 0);
  });
  draw();
}

function setPhoto(bitmap) {
  Object.assign(stage, { photo: bitmap, mask: null, drag: null });
  Object.assign(canvas, { width: bitmap?.width ?? 0, height: bitmap?.height ?? 0 });
  fit();
}

function draw() {
  if (!stage.mask) return;
  const context = canvas.getContext("2d");
  context.drawImage(stage.photo, 0, 0);
  if (state.view === "original") return;
  context.fillStyle = state.view === "overlay" ? "#05080c99" : "#e9edf2";
  context.fillRect(0, 0, canvas.width, canvas.height);
  const width = Math.max(1, Math.round(Math.max(canvas.width, canvas.height) / 700));
  if (state.view === "overlay") {
    for (const [x, y] of [[width, 0], [-width, 0], [0, width], [0, -width]]) context.drawImage(stage.mask, x, y);
  }
  const object = layer((inner) => {
    inner.drawImage(stage.mask, 0, 0);
    inner.globalCompositeOperation = "source-in";
    inner.drawImage(stage.photo, 0, 0);
  });
  context.drawImage(object, 0, 0);
}

function place() {
  canvas.style.transform = `translate(${stage.x}px, ${stage.y}px) scale(${stage.scale})`;
}

function fit() {
  const { width, height } = $("#stage").getBoundingClientRect();
  stage.scale = Math.min((width - 32) / canvas.width, (height - 32) / canvas.height);
  stage.x = (width - stage.scale * canvas.width) / 2;
  stage.y = (height - stage.scale * canvas.height) / 2;
  place();
}

function zoom(factor, [x, y] = [$("#stage").clientWidth / 2, $("#stage").clientHeight / 2]) {
  const change = Math.min(40, Math.max(0.1, stage.scale * factor)) / stage.scale;
  Object.assign(stage, { scale: stage.scale * change, x: x + (stage.x - x) * change, y: y + (stage.y - y) * change });
  place();
}

function onStage(event) {
  const { left, top } = $("#stage").getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

const onCanvas = ([x, y]) => [(x - stage.x) / stage.scale, (y - stage.y) / stage.scale];
const isPainting = () => ["brush", "erase"].includes(stage.tool);

function onPhoto(point) {
  const [x, y] = onCanvas(point);
  return [x / canvas.width, y / canvas.height].map((share) => Math.min(2, Math.max(-1, share)));
}

function showCursor(kind, left, top, width, height) {
  $("#cursor").className = kind;
  Object.assign($("#cursor").style, { left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px` });
}

/** Shown at once. The server's own stroke on the full-size mask then takes its place. */
function sketch(from, to, removes) {
  const context = canvas.getContext("2d");
  const style = { strokeStyle: removes ? "#ff7a7a" : "#40ffa0", lineWidth: (2 * stage.radius) / stage.scale, lineCap: "round" };
  Object.assign(context, style).beginPath();
  context.moveTo(...onCanvas(from));
  context.lineTo(...onCanvas(to));
  context.stroke();
}

function startDrag(event) {
  if (!stage.mask) return;
  const removes = event.button === 2 || ["remove", "erase"].includes(stage.tool);
  const mode = removes ? "remove" : stage.tool === "only" ? "only" : "add";
  stage.drag = { points: [onStage(event)], mode, pans: stage.panning || event.button === 1 };
  $("#stage").setPointerCapture(event.pointerId);
}

function move(event) {
  const [x, y] = onStage(event);
  const { drag, radius } = stage;
  if (isPainting()) showCursor("brush", x - radius, y - radius, 2 * radius, 2 * radius);
  if (!drag) return;
  const [first, last] = [drag.points[0], drag.points.at(-1)];
  drag.points.push([x, y]);
  if (drag.pans) {
    Object.assign(stage, { x: stage.x + x - last[0], y: stage.y + y - last[1] });
    place();
  } else if (isPainting()) {
    sketch(last, [x, y], drag.mode === "remove");
  } else {
    showCursor("box", Math.min(x, first[0]), Math.min(y, first[1]), Math.abs(x - first[0]), Math.abs(y - first[1]));
  }
}

/** The edit that the drag amounts to, if any. */
function endDrag() {
  const { drag } = stage;
  stage.drag = null;
  if (!drag || drag.pans) return null;
  if (isPainting()) {
    const radius = Math.min(0.5, stage.radius / stage.scale / Math.max(canvas.width, canvas.height));
    return { action: "stroke", mode: drag.mode, points: drag.points.map(onPhoto), radius };
  }
  showCursor("");
  const [first, last] = [drag.points[0], drag.points.at(-1)];
  const isBox = Math.hypot(last[0] - first[0], last[1] - first[1]) > LEAST_BOX;
  if (!isBox && onPhoto(first).some((share) => share < 0 || share > 1)) return null;
  return { action: "pick", mode: drag.mode, points: (isBox ? [first, last] : [first]).map(onPhoto) };
}

$("#stage").addEventListener("pointerdown", startDrag);
$("#stage").addEventListener("pointermove", move);
$("#stage").addEventListener("pointerleave", () => showCursor(""));
$("#stage").addEventListener("contextmenu", (event) => event.preventDefault());
$("#stage").addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), onStage(event));
});
for (const type of ["keydown", "keyup"]) {
  document.addEventListener(type, (event) => event.key === " " && (stage.panning = type === "keydown"));
}
window.addEventListener("resize", fit);
$("#zoom-in").onclick = () => zoom(1.4);
$("#zoom-out").onclick = () => zoom(1 / 1.4);
$("#zoom-fit").onclick = fit;
$("#thinner").onclick = () => (stage.radius = Math.max(2, stage.radius / 1.4));
$("#thicker").onclick = () => (stage.radius = Math.min(150, stage.radius * 1.4));
for (const button of all("[data-tool]")) {
  button.onclick = () => {
    stage.tool = button.dataset.tool;
    press(all("[data-tool]"), button);
    showCursor("");
  };
}
