// Sends each step of a match without leaving the page, since a new page would forget the chosen file.

const form = document.getElementById("matching");
const choices = document.getElementById("choices");
const progress = document.getElementById("progress");
const file = form.elements.file;
let sending = null;

async function send(action) {
  const most = Number(file.dataset.most);
  const tooLarge = file.files[0]?.size > most;
  file.setCustomValidity(tooLarge ? `The limit is ${most >> 20} MiB. Ask the provider for a shorter period.` : "");
  // The server would refuse a double click's second request while it works on the first.
  const isRepeat = action === "preview" && sending?.action === action;
  if (isRepeat || sending?.action === "record" || !form.reportValidity()) return;
  sending?.controller.abort();
  const own = (sending = { action, controller: new AbortController() });
  const body = new FormData(form);
  body.set("action", action);
  progress.textContent = action === "suggest" ? "Reading the file…" : "Matching…";
  try {
    // The buttons are named "action", so `form.action` is not the form's address.
    const answer = await fetch(location.href, { method: "POST", body, signal: own.controller.signal });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const fresh = page.getElementById("choices");
    // Every reply is a redirect: back to this page for a step, or on to the match that was recorded.
    if (answer.ok && !fresh) return location.assign(answer.url);
    progress.textContent = fresh ? "" : (page.querySelector("main")?.textContent ?? `Error ${answer.status}.`);
    if (fresh) choices.replaceChildren(...fresh.childNodes);
    choices.querySelector("#refusal, #preview")?.focus();
  } catch (error) {
    if (error.name !== "AbortError") progress.textContent = "The file could not be sent. Choose it again.";
  } finally {
    if (sending === own) sending = null;
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  event.stopPropagation(); // console.js would hold back a second step for ten seconds.
  send(event.submitter.value);
});

form.addEventListener("change", ({ target }) => {
  // A preview was for other choices, and its reply would put those back in the form.
  document.getElementById("preview")?.remove();
  if (sending?.action === "preview") {
    sending.controller.abort();
    progress.textContent = "";
  }
  if (target === file && form.elements.tool) form.elements.tool.value = "";
  if (target === file || target.name === "tool" || target.name === "sheet") send("suggest");
});
