// What a page gains from JavaScript: live refresh, current times, copying, and one submit per
// click. Every form and link works without it.
"use strict";

const page = document.getElementById("page");
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Times. They go by the server's clock, and match the wording of console/http/pages/times.py.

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

// A time is shown in the viewer's zone. Its title, and a click on it, give it in UTC.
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

function updateTimes() {
  for (const time of all("time")) {
    const words = wording(time);
    if (time.textContent !== words) time.textContent = words;
  }
}

function syncWithPage() {
  skew = new Date(page.dataset.now) - Date.now();
  const icon = document.querySelector("link[rel=icon]");
  if (icon.getAttribute("href") !== page.dataset.icon) icon.href = page.dataset.icon;
  updateTimes();
  suggestZones();
}

// Live refresh. Idiomorph changes the page in place, which keeps focus and scroll. The callbacks
// below also keep typed text, open folds, loaded values and messages.

// A one-line field may come filled in. That counts as typed only if the form was just refused.
const isTyped = (root) =>
  all("textarea, input:checked", root).some((field) => field.value.trim()) ||
  all("input:not([type=hidden], [type=checkbox], [type=radio]), select", root).some(isChanged) ||
  Boolean(root.querySelector("form #refusal"));

// What a part of the page is about. A form says so with templates/shared/seen.html.
const versionOf = (node) => node.dataset.shown ?? node.querySelector(":scope > [data-pinned]")?.value;

function isSameControl(old, fresh) {
  const names = ["id", "name", "type", ...(old.matches("[type=checkbox], [type=radio]") ? ["value"] : [])];
  return names.every((name) => old.getAttribute(name) === fresh.getAttribute(name));
}

// Returning false leaves the old node, and all that is in it, as it is.
function beforeNodeMorphed(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) return true;
  if (old.isOutdated) return delete old.isOutdated;
  if (old.matches("textarea, select, input:not([type=hidden])") && isSameControl(old, fresh)) {
    old.disabled = fresh.disabled;
    if ("suggests" in old.dataset) old.defaultValue = fresh.defaultValue; // This shows until someone types.
    return false;
  }
  // A field's notes belong with its text, which is kept too.
  if (old.matches(".field:has([data-reads]), .field:has(.error), .nested")) {
    if (old.querySelector("[name]")?.name === fresh.querySelector("[name]")?.name) return false;
  }
  if (old.dataset.loads) {
    if (old.dataset.loads === fresh.dataset.loads) return false;
    old.replaceChildren(); // Its link has htmx's listeners, so it must not be reused for another.
  }
  if (versionOf(old) !== undefined && versionOf(old) !== versionOf(fresh)) {
    // A vote's form never moves to another stage by itself, even if nothing has been typed in it.
    const hasMovedOn = old.dataset.stage !== fresh.dataset.stage && [old, fresh].every((n) => n.querySelector("form"));
    if (hasMovedOn || isTyped(old)) {
      // The form keeps the digest, attempt or version that it was begun for, and says so.
      for (const notice of all("[data-stale]", old)) notice.hidden = false;
      return false;
    }
    // Otherwise its fields take the new values too. Old ones under the new version would undo the change.
    for (const part of all(".field, .nested, textarea, select, input:not([type=hidden])", old)) part.isOutdated = true;
  }
  return true;
}

const callbacks = {
  beforeNodeMorphed,
  beforeAttributeUpdated: (name) => name !== "open",
  // An element with `data-keep` also needs an id, or it could be morphed into another one.
  beforeNodeRemoved: (node) => !node.hasAttribute?.("data-keep"),
  afterNodeAdded: (node) => node.hasAttribute?.("data-row") && node.classList.add("new"),
};

function report(trouble) {
  for (const notice of all(".connection p")) notice.hidden = notice.id !== trouble;
}

// Any request can be the one to find trouble: a refresh, or a large value being loaded.
page?.addEventListener("htmx:afterRequest", ({ detail: { xhr } }) => {
  // Signing in again changes the forms' tokens, so the next answer must be a whole page.
  if (xhr.status === 401 && page.dataset.version) page.dataset.version = "none";
  if (xhr.status === 401) report("signed-out");
  else if ([0, 502, 503, 504].includes(xhr.status)) report("offline");
  else if ([403, 404].includes(xhr.status)) report("gone");
  else report(xhr.status < 400 ? null : "failing");
});

// The latest page of a timeline moves on as events arrive. It keeps its end in view for someone who
// is watching that end. For someone who is reading an event, it is pinned to the events it has.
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
      roll(() => Idiomorph.morph(target, fragment.querySelector("#page"), { callbacks }));
      syncWithPage();
      return all("[hx-get]", target);
    },
  });
  let activeAt = Date.now();
  let polledAt = Date.now() - 2000; // Poll early, since a form that was just sent tends to cause events.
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

// Copying, keys and forms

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
    updateTimes();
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

// The slash key goes to the search box.
document.addEventListener("keydown", (event) => {
  const box = document.querySelector("#search input");
  if (event.key !== "/" || !box || event.ctrlKey || event.metaKey) return;
  if (event.target.matches("textarea, select, input:not([type=checkbox])")) return;
  event.preventDefault();
  box.focus();
  box.select();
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
  // A refresh can give a form that is sent in place its next button before the reply has come.
  const button = "inPlace" in form.dataset ? event.submitter?.value : form.sentBy;
  if (Date.now() - form.sentAt < 10_000 && button === form.sentBy) event.preventDefault();
  else Object.assign(form, { sentAt: Date.now(), sentBy: button });
  if ("inPlace" in form.dataset && page?.dataset.version && !event.defaultPrevented) sendInPlace(event);
});

// Sends a form without leaving the page, so that text typed elsewhere stays. If it is refused, it is
// sent again in the ordinary way, to show the refusal.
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

// The server redirects a form's reply where it can (console/http/pages/replies.py). Where it cannot, as
// on the sign-in page, this makes a reload or Back fetch the page, and not send the form again.
history.replaceState(history.state, "", location.href);

window.addEventListener("pageshow", () => all("form").forEach((form) => delete form.sentAt));

// A preview describes the values that the fields in `data-preview-of` had when the page loaded. While
// any of them differs, the preview is hidden, and nothing in it can be pressed or sent.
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

// Typed fields. A date and time starts in the browser's zone, and the server says how it reads a value.

function suggestZones() {
  for (const zone of all("[data-zone]:not([list])")) {
    zone.defaultValue ||= CLOCK.resolvedOptions().timeZone;
    zone.setAttribute("list", "time-zones");
    if (document.getElementById("time-zones")) continue;
    const list = Object.assign(document.createElement("datalist"), { id: "time-zones" });
    list.append(...["UTC", ...Intl.supportedValuesOf("timeZone")].map((name) => new Option("", name)));
    document.body.append(list);
  }
}

async function showReading(field, reading) {
  const [value, zone] = all("input, textarea", field).map((control) => control.value);
  const body = new URLSearchParams({ schema: reading.dataset.reads, value, value_zone: zone ?? "" });
  const headers = { "X-CSRFToken": document.querySelector("[name=csrfmiddlewaretoken]").value };
  const asked = reading.timer;
  const answer = await fetch(reading.dataset.url, { method: "POST", body, headers }).catch(() => null);
  const found = answer?.ok && (await answer.json());
  if (!found || asked !== reading.timer) return; // More has been typed since.
  reading.textContent = found.words;
  reading.classList.toggle("error", found.is_error);
  field.querySelector(".error:not(.reading)")?.remove();
  for (const control of all("input, textarea", field)) control.ariaInvalid = found.is_error ? "true" : null;
}

document.addEventListener("input", ({ target }) => {
  const field = target.closest(".field");
  const reading = field?.querySelector("[data-reads]");
  if (!reading) return;
  reading.textContent &&= "\u00a0"; // It was about other text. The space keeps the buttons in their place.
  clearTimeout(reading.timer);
  reading.timer = setTimeout(() => showReading(field, reading), 300);
});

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
  syncWithPage();
  setInterval(updateTimes, 1000);
  page.addEventListener("htmx:afterSettle", updateTimes);
  if (page.dataset.version) follow();
}
