// Asks for a passkey when a button with `data-signs` or `data-creates` is pressed, and then sends its
// form with the answer. Each attribute holds WebAuthn's options, with bytes in base64url. The browsers'
// own JSON helpers are not used, since phones that are a few years old lack them.
"use strict";

{
  const toBytes = (text) => Uint8Array.from(atob(text.replace(/-/g, "+").replace(/_/g, "/")), (c) => c.charCodeAt(0));
  const toText = (bytes) =>
    btoa(String.fromCharCode(...new Uint8Array(bytes))).replace(/\+/g, "-").replace(/\//g, "_").replace(/=/g, "");

  const TROUBLE = {
    NotAllowedError:
      "The passkey was not used, so nothing was sent. It was cancelled, took too long, or is on another device. Try again.",
    InvalidStateError: "This device has one of your passkeys already. Try again, and choose another device.",
  };

  const ask = async (button) => {
    const publicKey = JSON.parse(button.dataset.signs ?? button.dataset.creates);
    publicKey.challenge = toBytes(publicKey.challenge);
    const named = publicKey.allowCredentials ?? [publicKey.user, ...publicKey.excludeCredentials];
    for (const each of named) each.id = toBytes(each.id);
    const made = await navigator.credentials[button.dataset.signs ? "get" : "create"]({ publicKey });
    const fields = button.dataset.signs ? ["authenticatorData", "signature"] : ["attestationObject"];
    const response = Object.fromEntries(["clientDataJSON", ...fields].map((name) => [name, toText(made.response[name])]));
    return JSON.stringify({ id: made.id, rawId: made.id, type: made.type, response });
  };

  const showTrouble = (form, error) => {
    const notice = Object.assign(document.createElement("p"), { id: "passkey-trouble", className: "notice bad" });
    notice.setAttribute("role", "alert");
    notice.dataset.keep = ""; // A live refresh leaves it in place.
    notice.textContent = TROUBLE[error.name] ?? `This browser could not use a passkey, so nothing was sent. ${error.message}`;
    (form.querySelector(".buttons") ?? form).before(notice);
  };

  let isAsking = false;
  let isAnswered = false;

  // This listens before console.js does, which would take the form as sent.
  document.addEventListener("submit", async (event) => {
    const { target: form, submitter: button } = event;
    if (isAnswered || !(button?.dataset.signs || button?.dataset.creates)) return;
    // The server refuses a form that lacks its reason. That is not worth a touch.
    if (button.dataset.needs && !form.elements[button.dataset.needs].value.trim()) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    if (isAsking) return;
    isAsking = true;
    document.getElementById("passkey-trouble")?.remove();
    try {
      const answer = await ask(button);
      // A form cannot be sent again while its own submit event is still being handled.
      await new Promise((resolve) => setTimeout(resolve));
      form.elements[button.dataset.signs ? "signature" : "new_key"].value = answer;
      isAnswered = true;
      form.requestSubmit(button);
    } catch (error) {
      showTrouble(form, error);
    } finally {
      isAsking = isAnswered = false;
    }
  }, { capture: true });
}
