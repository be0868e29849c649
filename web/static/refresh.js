// Fetches the page again every few seconds, and replaces those parts marked `data-live` that changed.
"use strict";

const EVERY_MS = 2000;
const PATIENCE_MS = 8000;
const stale = document.getElementById("stale");
let freshAt = new Date();
let pressed = false;

// A button that is replaced between press and release loses the click.
addEventListener("pointerdown", () => (pressed = true));
for (const end of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
  addEventListener(end, () => (pressed = false));
}

function isInUse(part) {
  const selection = getSelection();
  return pressed || (!selection.isCollapsed && selection.containsNode(part, true));
}

function replace(part, fresh) {
  const name = (control) => control.getAttribute("aria-label") ?? control.getAttribute("href");
  const focused = part.contains(document.activeElement) ? name(document.activeElement) : null;
  part.replaceChildren(...fresh.childNodes);
  if (focused) {
    const controls = [...part.querySelectorAll("a, button")];
    controls.find((control) => name(control) === focused)?.focus({ preventScroll: true });
  }
}

async function refresh() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("nodeops does not answer");
  });
  if (reply.redirected) return location.assign(reply.url); // logged out
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!reply.ok) throw new Error(page.getElementById("cause")?.textContent ?? `error ${reply.status}`);
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh.innerHTML !== part.innerHTML && !isInUse(part)) replace(part, fresh);
  }
}

async function keepFresh() {
  if (!document.hidden) {
    try {
      await refresh();
      freshAt = new Date();
      stale.hidden = true;
    } catch (error) {
      stale.textContent = `This page is stale, from ${freshAt.toLocaleTimeString()}: ${error.message}`;
      stale.hidden = false;
    }
  }
  setTimeout(keepFresh, EVERY_MS);
}

setTimeout(keepFresh, EVERY_MS);
