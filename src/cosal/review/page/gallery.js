// The groups and their photos, applying corrections to a group, and exporting.
"use strict";

const BATCH = 60; // A browser lays out only the batches in sight.
const isDoubtful = (photo) => photo.confidence < state.run.doubtful;

/** In the address, so that a reload comes back to the same place. */
function remember() {
  history.replaceState(null, "", `#${state.group}${opened ? `/${opened.id}` : ""}`);
}

async function loadRun() {
  state.run = await ask("run");
  const { groups, photos, skipped } = state.run;
  for (const group of groups) group.photos = [];
  for (const photo of photos) groups[photo.group].photos.push(photo);
  $("#groups").replaceChildren(...groups.map(groupButton));
  $("#skipped").hidden = !skipped.length;
  $("#skipped summary").textContent = `${count(skipped.length, "photo")} skipped`;
  $("#skipped ul").replaceChildren(...skipped.map(({ path, reason }) => element("li", {}, `${path}: ${reason}`)));
}

function groupButton(group, number) {
  const onclick = () =>
    inTurn(() => {
      state.group = number;
      drawGallery();
      $("#gallery").scrollTop = 0;
    });
  const doubtful = element("b", { title: "Doubtful photos" }, `${group.photos.filter(isDoubtful).length || ""}`);
  const size = element("small", {}, `${group.photos.length}`);
  return element("button", { onclick, title: group.title }, element("span", {}, group.title), doubtful, size);
}

async function showGallery() {
  await loadRun();
  drawGallery();
}

function drawGallery() {
  opened = null;
  document.body.classList.remove("is-editing");
  remember();
  const group = state.run.groups[state.group];
  const photos = group.photos.toSorted((a, b) => a.labelled - b.labelled || a.confidence - b.confidence);
  state.order = photos.map((photo) => photo.id);
  press(all("#groups button"), $("#groups").children[state.group]);
  const labelled = photos.filter((photo) => photo.labelled).length;
  $("#title").textContent = group.title;
  $("#subtitle").textContent = `${count(photos.length, "photo")}, least confident first · ${labelled} labelled`;
  $("#undo-apply").disabled = !group.can_undo;
  $("#redo-apply").disabled = !group.can_redo;
  const batches = [];
  for (let start = 0; start < photos.length; start += BATCH) {
    batches.push(element("div", { className: "batch" }, ...photos.slice(start, start + BATCH).map(card)));
  }
  $("#gallery").replaceChildren(...batches);
}

function card(photo) {
  const name = photo.file_name.split("/").at(-1);
  const src = address(`photos/${photo.id}/small`, { view: state.view, version: photo.version });
  const image = element("img", { loading: "lazy", alt: "", src, onerror: () => (image.alt = "This photo has been moved or deleted.") });
  const status = `${photo.present ? "" : "absent · "}${photo.labelled ? "✓ label" : photo.confidence.toFixed(2)}`;
  const marks = { card: true, doubtful: isDoubtful(photo), absent: !photo.present, labelled: photo.labelled, changed: state.changed.has(photo.id) };
  const className = Object.keys(marks).filter((mark) => marks[mark]).join(" ");
  const caption = element("div", {}, element("span", {}, name), element("b", {}, status));
  const onclick = (event) => {
    event.currentTarget.blur();
    inTurn(() => openPhoto(photo.id));
  };
  return element("button", { className, onclick, title: photo.note ?? photo.file_name }, image, caption);
}

function firstFailure(failed) {
  return failed.length ? ` ${count(failed.length, "photo")} failed. ${failed[0].path}: ${failed[0].reason}` : "";
}

async function applyToGroup() {
  drawGallery();
  say("Applying to the group…", false, 3600);
  const { changed, failed, is_repeat } = await ask(`groups/${state.group}/apply`, { method: $("#method").value });
  state.changed = new Set(changed);
  await showGallery();
  say(`${count(changed.length, "photo")} changed.${is_repeat ? " These labels had been applied already." : ""}${firstFailure(failed)}`, failed.length > 0);
}

async function travelGroup(way) {
  try {
    await ask(`groups/${state.group}/${way}`, { version: state.run.groups[state.group].version });
  } finally {
    state.changed.clear();
    await showGallery();
  }
  say(way === "undo" ? "The group is as it was before that Apply. Your corrections are still saved." : "That Apply is back.");
}

function openExport() {
  const { folder, formats, saved, options } = state.run;
  $("#folder").textContent = folder;
  const box = (kind) => element("input", { type: "checkbox", value: kind, checked: saved.includes(kind), disabled: saved.includes(kind) });
  $("#formats").replaceChildren(...formats.map((kind) => element("label", {}, box(kind), ` ${kind}`)));
  for (const field of all("#export [name]")) field.value = options[field.name] ?? "";
  $("#export").returnValue = "";
  $("#export").showModal();
}

async function runExport() {
  const save = all("#formats :checked").map((box) => box.value);
  const typed = Object.fromEntries(all("#export [name]").map(({ name, value }) => [name, value]));
  const isWanted = ([name, value]) => value !== "" && value !== null && save.includes(state.run.owners[name]);
  const options = Object.fromEntries(Object.entries({ ...state.run.options, ...typed }).filter(isWanted));
  say("Exporting…", false, 3600);
  const { photos, failed, kept, warnings } = await ask("export", { save, options });
  await showGallery();
  const untouched = kept.length ? ` ${count(kept.length, "file")} that you changed by hand stayed, such as ${kept[0]}.` : "";
  say(`Exported ${count(photos, "photo")} to ${state.run.folder}.${untouched}${firstFailure(failed)} ${warnings.join(". ")}`, failed.length > 0, 10);
}

$("#apply").onclick = () => inTurn(applyToGroup);
$("#undo-apply").onclick = () => inTurn(() => travelGroup("undo"));
$("#redo-apply").onclick = () => inTurn(() => travelGroup("redo"));
$("#method").onchange = (event) => event.target.blur();
$("#open-export").onclick = openExport;
$("#export").onclose = () => $("#export").returnValue === "export" && inTurn(runExport);
for (const button of all("[data-view]")) {
  button.onclick = () => {
    state.view = button.dataset.view;
    press(all("[data-view]"), button);
    (opened ? draw : drawGallery)();
  };
}

inTurn(async () => {
  const [group, photo] = location.hash.slice(1).split("/").map(Number);
  await loadRun();
  state.group = group in state.run.groups ? group : 0;
  drawGallery();
  if (state.order.includes(photo)) await openPhoto(photo);
});
