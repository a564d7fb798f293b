// One photo: opening it, sending its edits, and moving on.
"use strict";

let opened = null;
let unsent = 0; // Edits that wait their turn, or an answer.
let conflicts = 0;
let unsaved = 0; // The open photo's latest edits that failed. Undo is meant for those, not for the saved ones before.
let unsavedBecause = "";

async function openPhoto(id) {
  if (opened?.id !== id) unsaved = 0;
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
  $("[data-edit=undo]").disabled = !(opened.can_undo || unsaved || unsent);
  $("[data-edit=redo]").disabled = !(opened.can_redo || unsent);
  $("[data-edit=release]").disabled = !(opened.can_release || unsent);
  $("[data-edit='next guess']").disabled = !(opened.can_guess || unsent);
}

async function sendEdit(edit, isStale) {
  if (edit.action === "undo" && unsaved) {
    unsaved--;
    return say(`${unsavedBecause} There was nothing of yours to undo.`, true);
  }
  try {
    if (isStale || !stage.mask) throw new Error("This photo was changed in another tab, so your last steps were not saved.");
    Object.assign(opened, await ask(`photos/${opened.id}/edit`, { ...edit, version: opened.version }));
  } catch (error) {
    if (!["undo", "redo", "next guess"].includes(edit.action)) {
      unsaved++;
      unsavedBecause = error.message;
    }
    if (error.status === 409) {
      await openPhoto(opened.id);
      conflicts++;
    }
    draw();
    throw error;
  }
  unsaved = 0;
  state.changed.delete(opened.id);
  setMask(await picture(`photos/${opened.id}/mask`));
}

async function step(offset) {
  if (!opened) return;
  const id = state.order[state.order.indexOf(opened.id) + offset];
  await (id === undefined ? showGallery() : openPhoto(id));
}

/** An edit is for the photo that was in sight, even if a step that leaves it is still waiting its turn. */
function queueEdit(edit, afterwards = () => {}) {
  const [meant, seen] = [opened, conflicts];
  if (!stage.mask) return;
  unsent++;
  showStatus(); // A quick undo must not be dropped while this edit is under way.
  inTurn(async () => {
    try {
      if (opened?.id !== meant.id) throw new Error(`${meant.file_name} had been left, so that step was not saved.`);
      await sendEdit(edit, seen !== conflicts);
    } finally {
      unsent--;
      if (opened) showStatus();
    }
    await afterwards();
  });
}

window.addEventListener("beforeunload", (event) => unsent && event.preventDefault());
$("#stage").addEventListener("pointerup", () => {
  const edit = endDrag();
  if (edit) queueEdit(edit);
});
for (const button of all("[data-edit]")) button.onclick = () => queueEdit({ action: button.dataset.edit });
$("#accept").onclick = () => queueEdit({ action: "accept" }, () => step(1));
$("#previous").onclick = () => inTurn(() => step(-1));
$("#next").onclick = () => inTurn(() => step(1));
$("#back").onclick = () => inTurn(showGallery);
