// Talk to the review's server.

import { $ } from "./dom.js";

const TOKEN = new URLSearchParams(location.search).get("token");
export const [CONFLICT, NO_CHANGE] = [409, 412];

export const address = (path, query = {}) => `api/${path}?${new URLSearchParams({ ...query, token: TOKEN })}`;

async function request(url, options) {
  const response = await fetch(url, options).catch(() => null);
  // A later review on the same port refuses this page's token.
  const isStopped = response === null || response.status === 403;
  $("#notice").hidden = !isStopped;
  if (isStopped) throw new Error("The review has stopped, so nothing was done.");
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `That did not work (${response.status}).`;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return (await request(address(path), body ? post : {})).json();
}

/** A picture that fails does not say why, so ask for it again. */
export const whyMissing = (url) =>
  request(url).then(
    () => "This picture did not load.",
    (error) => (error.status ? error.message : "No picture, since the review has stopped."),
  );
