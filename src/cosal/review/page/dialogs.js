// A dialog stays open, with all that was typed, until its work has succeeded.

import { $ } from "./dom.js";
import { classButton, run } from "./run.js";
import { inTurn } from "./turns.js";

export function showDialog(dialog, work) {
  const [fault, submit] = [".fault", "[type=submit]"].map((selector) => dialog.querySelector(selector));
  fault.textContent = "";
  dialog.querySelector(".cancel").onclick = () => dialog.close();
  dialog.onsubmit = (event) => {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = true;
    inTurn(async () => {
      try {
        await work();
        dialog.close();
      } catch (error) {
        if (!dialog.open) throw error;
        fault.textContent = error.message;
      } finally {
        submit.ariaBusy = null;
      }
    });
  };
  dialog.showModal();
}

/** Ask for a class: one of the run's, or a new name. */
export function askForClass(title, hint, work) {
  const field = $("#naming input");
  const choose = (name) => () => {
    field.value = name;
    field.form.requestSubmit();
  };
  const offer = () => {
    const matching = run.classes.filter(({ name }) => name.toLowerCase().includes(field.value.trim().toLowerCase()));
    $("#names").replaceChildren(...matching.map(({ name }) => classButton(name, choose(name))));
  };
  Object.assign(field, { value: "", oninput: offer });
  offer();
  $("#naming h2").textContent = title;
  $("#naming .hint").textContent = hint;
  showDialog($("#naming"), () => {
    if (!field.value.trim()) throw new Error("Type a name.");
    return work(field.value.trim());
  });
}
