// Find and make elements.

export const $ = (selector) => document.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** Strings become text nodes, so a name is never read as HTML. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function setAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, value);
  return target;
}

export const svgElement = (tag, attributes) =>
  setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);

export function press(buttons, chosen) {
  for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
}

export function setHeading(title, subtitle) {
  Object.assign($("#title"), { textContent: title, title });
  $("#subtitle").textContent = subtitle;
}
