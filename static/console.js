// What a page gains from JavaScript: live refresh, current times, copying, and one submit per
// click. Every form and link works without it.
"use strict";

const page = document.getElementById("page");
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Times. They go by the server's clock, and match the wording of console/pages/times.py.

let skew = 0;

function span(seconds) {
  const whole = Math.floor(Math.abs(seconds));
  for (const [limit, size, unit] of [[60, 1, "s"], [3600, 60, "min"], [172800, 3600, "h"]]) {
    if (whole < limit) return `${Math.floor(whole / size)}\u00a0${unit}`;
  }
  return `${Math.floor((whole + (seconds < 0 ? 43200 : 0)) / 86400)}\u00a0days`;
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const EXACT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

// A time is told in the viewer's zone. Its title, and a click on it, give it in UTC.
function wording(time) {
  const moment = new Date(time.dateTime);
  const now = new Date(Date.now() + skew);
  const seconds = (now - moment) / 1000;
  switch (time.revealed ? "utc" : time.dataset.style) {
    case "age":
      return span(seconds);
    case "relative":
      if (Math.abs(seconds) < 1) return "just now";
      return seconds > 0 ? `${span(seconds)} ago` : `in ${span(seconds)}`;
    case "clock": {
      const today = moment.toDateString() === now.toDateString();
      return `${today ? "" : `${DAY.format(moment)}, `}${CLOCK.format(moment)}`;
    }
    case "exact":
      return EXACT.format(moment);
    default:
      return time.title;
  }
}

function tellTimes() {
  for (const time of all("time")) {
    const words = wording(time);
    if (time.textContent !== words) time.textContent = words;
  }
}

function adopt() {
  skew = new Date(page.dataset.now) - Date.now();
  const icon = document.querySelector("link[rel=icon]");
  if (icon.getAttribute("href") !== page.dataset.icon) icon.href = page.dataset.icon;
  tellTimes();
}

// Live refresh changes the page in place, so focus, scroll, open details and typed text all stay.

// A one-line field may come filled in, which is nobody's work unless the form was just refused.
const isTyped = (root) =>
  all("textarea, input:checked", root).some((field) => field.value.trim()) ||
  all("input[type=text]", root).some((field) => field.value !== field.defaultValue) ||
  Boolean(root.querySelector("form #refusal"));

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("textarea, select, input:not([type=hidden])")) {
    old.disabled = fresh.disabled;
    if ("suggests" in old.dataset) old.defaultValue = fresh.defaultValue; // Until it is typed in.
    return;
  }
  if (old.dataset.loads && old.dataset.loads === fresh.dataset.loads) return;
  if (old.dataset.shown !== fresh.dataset.shown && isTyped(old)) {
    // The form keeps the digest or attempt that it was begun for, and says so.
    for (const notice of all("[data-stale]", old)) notice.hidden = false;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

// Nodes that stay are never moved, since moving one would take its focus.
function morphChildren(old, fresh) {
  const key = (node) => `${node.nodeName} ${node.id ?? ""} ${node.hasAttribute?.("hx-get")}`;
  const drop = (nodes) => nodes.forEach((node) => node.remove());
  const isBlank = (node) => node.nodeType === Node.TEXT_NODE && !node.nodeValue.trim();
  let rest = [...old.childNodes].filter((node) => !node.hasAttribute?.("data-keep"));
  for (const node of [...fresh.childNodes]) {
    // Only an id is looked for further on. Anything else must be next, blanks aside.
    const next = isBlank(node) ? 0 : rest.findIndex((other) => !isBlank(other));
    const at = node.id ? rest.findIndex((other) => key(other) === key(node)) : next;
    if (rest[at] && key(rest[at]) === key(node)) {
      drop(rest.slice(0, at));
      morph(rest[at], node);
      rest = rest.slice(at + 1);
    } else {
      old.insertBefore(node, rest[0] ?? null);
      if (node.hasAttribute?.("data-row")) node.classList.add("new");
    }
  }
  drop(rest);
}

function report(trouble) {
  for (const notice of all(".connection p")) notice.hidden = notice.id !== trouble;
}

// Any request can be the one to find trouble: a refresh, or a large value being loaded.
page?.addEventListener("htmx:afterRequest", ({ detail: { xhr } }) => {
  // Signing in again changes the forms' tokens, so the next answer must be a whole page.
  if (xhr.status === 401 && page.dataset.version) page.dataset.version = "none";
  if (xhr.status === 401) report("signed-out");
  else if ([0, 502, 503, 504].includes(xhr.status)) report("offline");
  else report(xhr.status < 400 ? null : "failing");
});

// The latest page of a timeline rolls on. It keeps its end in view for someone who is watching
// that, and stays where it is for someone who is reading an event.
function roll(change) {
  const list = document.querySelector("[data-follows]");
  const { top, bottom } = list?.getBoundingClientRect() ?? {};
  change();
  if (top < 0 && bottom <= innerHeight) list.lastElementChild?.scrollIntoView({ block: "nearest" });
}

function pinWhatIsRead() {
  const list = document.querySelector("[data-follows]");
  if (!list) return;
  const { top, bottom } = list.getBoundingClientRect();
  const isOpen = list.contains(document.activeElement) || list.querySelector(".raw[open]");
  if (!isOpen && !(top < 0 && bottom > innerHeight + 1)) return;
  const address = new URL(location);
  address.searchParams.set("after", list.dataset.follows);
  history.replaceState(null, "", address);
  page.pinned = address.pathname + address.search;
}

function follow() {
  htmx.defineExtension("morph", {
    isInlineSwap: (style) => style === "morph",
    handleSwap(style, target, fragment) {
      if (style !== "morph") return false;
      roll(() => morph(target, fragment.querySelector("#page")));
      adopt();
      return all("[hx-get]", target);
    },
  });
  let activeAt = Date.now();
  let polledAt = Date.now() - 2000; // What a form has just set going tends to move at once.
  const poll = () => {
    const active = !document.hidden && Date.now() - activeAt < 300_000;
    if (Date.now() - polledAt < (active ? 3000 : 60_000)) return;
    polledAt = Date.now();
    htmx.trigger(page, "refresh");
  };
  for (const type of ["pointermove", "keydown", "scroll", "visibilitychange"]) {
    document.addEventListener(type, () => (activeAt = Date.now()), { passive: true });
  }
  page.addEventListener("htmx:configRequest", ({ detail }) => {
    detail.headers["X-Shown"] = page.dataset.version;
    if (detail.elt !== page) return;
    pinWhatIsRead();
    detail.path = page.pinned ?? detail.path;
  });
  setInterval(poll, 250);
}

// Small comforts

async function copy(button) {
  try {
    await navigator.clipboard.writeText(button.dataset.copy);
    button.classList.add("copied");
    setTimeout(() => button.classList.remove("copied"), 1500);
  } catch {
    // There is no clipboard over plain HTTP, so leave all of it selected.
    button.firstChild.textContent = button.dataset.copy;
    getSelection().selectAllChildren(button.firstChild);
  }
}

document.addEventListener("click", ({ target }) => {
  const [button, time] = [target.closest("[data-copy]"), target.closest("time")];
  if (button) copy(button);
  if (time) {
    time.revealed = !time.revealed;
    tellTimes();
  }
  for (const open of all(".popover[open]")) open.open = open.contains(target);
});

document.addEventListener("keydown", ({ key }) => {
  const open = key === "Escape" && document.querySelector(".popover[open]");
  if (!open) return;
  open.open = false;
  open.querySelector("summary").focus();
});

// J and K walk the rows of a list, and Enter then opens one, since it is a link that has the focus.
document.addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
  const step = { j: 1, k: -1 }[key];
  if (!step || ctrlKey || metaKey || altKey) return;
  if (target.matches("textarea, select, input:not([type=checkbox])")) return;
  const rows = all(".items > [data-row], .rows [data-row]");
  const here = rows.findIndex((row) => row.contains(target));
  const row = rows[here < 0 ? 0 : here + step];
  (row?.querySelector("[data-go]") ?? row?.querySelector("a"))?.focus();
});

document.addEventListener("change", ({ target }) => {
  if (!target.dataset.ticks) return;
  for (const box of all(`[type=checkbox][name=${target.dataset.ticks}]`)) box.checked = target.checked;
});

// The second half of a double click can land on the next page, whose button is in the same place.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (event.detail > 1 && button?.form?.method === "post") event.preventDefault();
});

// A disabled button would not send its value, so the form is marked instead.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  for (const zone of all("[data-zone]", form)) zone.value = CLOCK.resolvedOptions().timeZone;
  if (Date.now() - form.sentAt < 10_000) event.preventDefault();
  else form.sentAt = Date.now();
  if ("inPlace" in form.dataset && page?.dataset.version && !event.defaultPrevented) sendInPlace(event);
});

// So that what is typed elsewhere on the page stays. A refusal is sent again, to get its own page.
async function sendInPlace(event) {
  const { target: form, submitter } = event;
  event.preventDefault();
  const options = { method: "POST", body: new FormData(form, submitter) };
  const answer = await fetch(form.getAttribute("action"), options).catch(() => null);
  delete form.sentAt;
  if (answer?.ok) return htmx.trigger(page, "refresh");
  delete form.dataset.inPlace;
  form.requestSubmit(submitter);
}

window.addEventListener("pageshow", () => all("form").forEach((form) => delete form.sentAt));

// A preview is of what its fields held when the page came. `data-preview-of` has their ids. While
// any of them differs, the preview is withdrawn, and nothing in it can be pressed or sent.
function isChanged(field) {
  if (!field.options) return field.value !== field.defaultValue;
  return field.selectedIndex !== Math.max([...field.options].findIndex((o) => o.defaultSelected), 0);
}

function withdrawPreviews() {
  for (const preview of all("[data-preview-of]")) {
    preview.hidden = preview.dataset.previewOf.split(" ").some((id) => isChanged(document.getElementById(id)));
    for (const control of all("input, textarea, button", preview)) control.disabled = preview.hidden;
  }
  for (const notice of all("[data-withdrawn]")) notice.hidden = !document.querySelector("[data-preview-of][hidden]");
}

document.addEventListener("input", withdrawPreviews);
window.addEventListener("pageshow", withdrawPreviews);

// Refusals of a policy name lines, so its editor numbers them.
function numberLines(gutter) {
  const editor = gutter.nextElementSibling;
  const follow = () => (gutter.scrollTop = editor.scrollTop);
  const count = () => {
    gutter.textContent = editor.value.split("\n").map((_, index) => index + 1).join("\n");
    follow();
  };
  editor.addEventListener("input", count);
  editor.addEventListener("scroll", follow);
  count();
}

all("#gutter").forEach(numberLines);

if (page) {
  adopt();
  setInterval(tellTimes, 1000);
  page.addEventListener("htmx:afterSettle", tellTimes);
  if (page.dataset.version) follow();
}
