// The Export dialog.

import { showDialog } from "./dialogs.js";
import { $, all, count, element } from "./dom.js";
import { during, listFailures, say } from "./messages.js";
import { moveTo } from "./places.js";
import { run } from "./run.js";
import { ask } from "./server.js";
import { isBusy } from "./turns.js";

const fields = all("#export [name]");
const ticked = () => all("#formats :checked").map((box) => box.value);
const isUsed = (name) => run.owners[name].some((kind) => ticked().includes(kind));
const isChanged = ({ name, value }) => value.trim() !== String(run.options[name] ?? "");

async function runExport() {
  const save = ticked();
  const idle = fields.find((field) => isChanged(field) && !isUsed(field.name));
  if (idle)
    throw new Error(
      `“${idle.labels[0].firstChild.data}” is for ${run.owners[idle.name][0]}. Do you want to tick that?`,
    );
  if (!save.length) throw new Error("Which formats do you want? Tick at least one.");
  // Naming a format sets its options anew, so those that are saved already stay unnamed.
  const added = save.filter((kind) => !run.saved.includes(kind));
  const isNeeded = (name) => run.owners[name].some((kind) => added.includes(kind));
  const sent = fields.filter((field) => isChanged(field) || isNeeded(field.name));
  const options = Object.fromEntries(sent.map(({ name, value }) => [name, value || null]));
  if (isNeeded("min_score")) options.min_score = run.options.min_score;
  const { photos, failed, kept, warnings } = await during("Exporting…", ask("export", { save: added, options }));
  $("#export").close();
  await moveTo({});
  const lines = [`Exported ${count(photos, "photo")} to ${run.folder}, as ${save.join(", ")}.`, ...warnings];
  if (kept.length) lines.push(`${count(kept.length, "file")} that you changed by hand stayed, such as ${kept[0]}.`);
  if (failed.length) lines.push(`${count(failed.length, "photo")} failed:`, ...listFailures(failed.slice(0, 5)));
  say(lines.join("\n"), failed.length > 0, 10);
}

function formatBox(kind) {
  const isSaved = run.saved.includes(kind);
  const box = element("input", { type: "checkbox", value: kind, checked: isSaved, disabled: isSaved });
  return element("label", {}, box, ` ${kind}`);
}

$("#open-export").onclick = () => {
  if (!run.formats)
    return say(`Export did not open, since the page ${isBusy() ? "is still loading" : "has no run"}.`, true);
  $("#folder").textContent = run.folder;
  $("#formats").replaceChildren(...run.formats.map(formatBox));
  for (const field of fields) field.value = run.options[field.name] ?? "";
  showDialog($("#export"), runExport);
};

// Setting an option asks for its format.
for (const field of fields) {
  field.oninput = () => {
    if (!isUsed(field.name)) $(`#formats [value=${run.owners[field.name][0]}]`).checked = true;
  };
}

// Browsers differ on whether Enter in a list or on a box submits.
$("#export").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.target.closest("button")) return;
  event.preventDefault();
  $("#export form").requestSubmit();
});
