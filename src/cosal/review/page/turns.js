// Steps run in the order in which they were asked for, however fast the user is.

import { say } from "./messages.js";

let queue = Promise.resolve();
let waiting = 0;

export const isBusy = () => waiting > 0;

export function inTurn(step) {
  waiting++;
  document.body.classList.add("is-busy");
  queue = queue
    .then(step)
    .catch((error) => say(error.message, true))
    .finally(() => document.body.classList.toggle("is-busy", --waiting > 0));
}
