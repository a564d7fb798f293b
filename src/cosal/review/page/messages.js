// Tell the user what happened.

import { $ } from "./dom.js";

let timer;

export function say(text, isError = false, seconds = isError ? 10 : 4) {
  Object.assign($("#message"), { textContent: text, className: isError ? "error" : "" });
  clearTimeout(timer);
  timer = setTimeout(() => $("#message").replaceChildren(), 1000 * seconds);
}

/** Keep a message up for as long as some work takes. */
export async function during(text, work) {
  say(text, false, 86400);
  try {
    return await work;
  } finally {
    say("");
  }
}

export const listFailures = (failed) => failed.map(({ path, reason }) => `${path}: ${reason}`);
