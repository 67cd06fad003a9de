// Messages to the user. Each has a name, under which it is replaced or taken back.

import { $ } from "./common.js";

const shown = new Map();

export function notify(name, text, { error = false, forMs = null } = {}) {
  const notice = shown.get(name) ?? { element: $("notices").appendChild(document.createElement("p")) };
  shown.set(name, notice);
  if (notice.element.textContent !== text) notice.element.textContent = text;
  notice.element.classList.toggle("error", error);
  clearTimeout(notice.timer);
  if (forMs) notice.timer = setTimeout(() => withdraw(name), forMs);
}

export function withdraw(name) {
  clearTimeout(shown.get(name)?.timer);
  shown.get(name)?.element.remove();
  shown.delete(name);
}

export const withdrawAll = () => [...shown.keys()].forEach(withdraw);
