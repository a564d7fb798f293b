// Apply the corrections to a group, and move through its applications.

import { $, count } from "./dom.js";
import { during, listFailures, say } from "./messages.js";
import { leavePhoto, moveTo, place } from "./places.js";
import { run } from "./run.js";
import { ask } from "./server.js";
import { inTurn } from "./turns.js";

async function apply() {
  const group = run.photos[place.photo]?.group ?? place.group;
  await leavePhoto();
  const asked = ask(`groups/${group}/apply`, { method: $("#method").value });
  const { changed, failed, is_repeat, kept } = await during("Applying to the group…", asked);
  await moveTo({});
  const lines = [`${count(changed, "photo")} changed.${is_repeat ? " These labels had been applied already." : ""}`];
  if (kept) lines.push(`The labels gave no better result for ${count(kept, "photo")}.`);
  if (failed.length) lines.push(`${count(failed.length, "photo")} failed:`, ...listFailures(failed.slice(0, 5)));
  say(lines.join("\n"), failed.length > 0);
}

async function travel(way) {
  try {
    await ask(`groups/${place.group}/${way}`, { version: run.groups[place.group].version });
  } finally {
    await moveTo({});
  }
  const undone = "The group is as it was before that Apply. Your corrections are still saved.";
  say(way === "undo" ? undone : "That Apply is back.");
}

$("#apply").onclick = () => inTurn(apply);
$("#undo-apply").onclick = () => inTurn(() => travel("undo"));
$("#redo-apply").onclick = () => inTurn(() => travel("redo"));
$("#method").onchange = (event) => event.target.blur();
