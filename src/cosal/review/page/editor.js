// One photo: opening it, sending its edits, and moving on.
"use strict";

let opened = null;

async function openPhoto(id) {
  opened = state.run.photos[id];
  document.body.classList.add("is-editing");
  remember();
  showStatus();
  setPhoto(null); // Until the new picture is there, nothing can be drawn or accepted on the old one.
  $("#missing").textContent = "";
  const position = state.order.indexOf(id);
  try {
    const prepared = await ask(`photos/${id}/prepare`, { next: state.order.slice(position + 1, position + 3) });
    Object.assign(opened, prepared);
    const [photo, mask] = await Promise.all([picture(`photos/${id}/large`), picture(`photos/${id}/mask`)]);
    setPhoto(photo);
    setMask(mask);
    showStatus();
    watchReadiness(id);
  } catch (error) {
    $("#readiness").hidden = true;
    $("#missing").textContent = error.message;
  }
}

async function watchReadiness(id) {
  if (opened?.id !== id) return;
  const { ready, trouble } = await ask(`photos/${id}/ready`).catch((error) => ({ trouble: error.message }));
  if (opened?.id !== id) return;
  const text = ready ? "Ready for clicks" : (trouble ?? "Preparing this photo for clicks… The brush works already.");
  Object.assign($("#readiness"), { hidden: false, textContent: text, className: ready ? "ready" : "" });
  if (!ready && !trouble) setTimeout(() => watchReadiness(id), 200);
}

function showStatus() {
  const status = opened.labelled
    ? `${opened.present ? "saved as a label" : "saved as not in this photo"}`
    : `${opened.present ? "confidence" : "no object found, confidence"} ${opened.confidence.toFixed(2)}`;
  $("#title").textContent = opened.file_name;
  $("#subtitle").textContent = `${state.order.indexOf(opened.id) + 1} of ${state.order.length} · ${status}`;
  $("[data-edit=undo]").disabled = !opened.can_undo;
  $("[data-edit=release]").disabled = !opened.can_release;
  $("[data-edit='next guess']").disabled = !opened.can_guess;
}

async function sendEdit(edit) {
  if (!stage.mask) return;
  try {
    Object.assign(opened, await ask(`photos/${opened.id}/edit`, { ...edit, version: opened.version }));
  } catch (error) {
    if (error.status === 409) await openPhoto(opened.id);
    draw();
    throw error;
  }
  state.changed.delete(opened.id);
  setMask(await picture(`photos/${opened.id}/mask`));
  showStatus();
}

async function step(offset) {
  if (!opened) return;
  const id = state.order[state.order.indexOf(opened.id) + offset];
  await (id === undefined ? showGallery() : openPhoto(id));
}

/** An edit is for the photo that was in sight, even if a step that leaves it is still waiting its turn. */
function queueEdit(edit, afterwards = () => {}) {
  const meant = opened;
  if (!stage.mask) return;
  $("[data-edit=undo]").disabled = false; // A quick undo must not be dropped while this edit is under way.
  inTurn(async () => {
    if (opened?.id !== meant.id) throw new Error(`${meant.file_name} had been left, so that step was not saved.`);
    await sendEdit(edit);
    await afterwards();
  });
}

$("#stage").addEventListener("pointerup", () => {
  const edit = endDrag();
  if (edit) queueEdit(edit);
});
for (const button of all("[data-edit]")) button.onclick = () => queueEdit({ action: button.dataset.edit });
$("#accept").onclick = () => queueEdit({ action: "accept" }, () => step(1));
$("#previous").onclick = () => inTurn(() => step(-1));
$("#next").onclick = () => inTurn(() => step(1));
$("#back").onclick = () => inTurn(showGallery);
