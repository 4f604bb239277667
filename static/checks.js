// Shows the findings for what is being typed, without saving it.
(() => {
  const PAUSE = 250;
  const latest = new WeakMap();
  const slots = (form) => [...form.querySelectorAll("[data-typed]")];
  // A form on a card shows the saved plan's findings and their fixes until something is typed in it.
  const isAsSaved = (form) => form.closest(".planned") && !agentui.hasUnsavedText(form);

  function markFields(form) {
    const isChecked = slots(form).some((slot) => slot.firstChild);
    for (const slot of slots(form).filter((each) => each.dataset.typed)) {
      const findings = isChecked ? slot : slot.parentElement.querySelector(".saved");
      const field = slot.parentElement.querySelector("input:not([type=checkbox]), textarea, select");
      field?.setAttribute("aria-invalid", Boolean(findings?.querySelector(".deny, .override")));
    }
  }

  function show(form, html) {
    const answer = Object.assign(document.createElement("template"), { innerHTML: html }).content;
    const found = [...answer.querySelectorAll("[data-for]")];
    for (const slot of slots(form).filter((each) => each.dataset.typed)) {
      slot.replaceChildren(...found.filter((finding) => finding.dataset.for === slot.dataset.typed));
    }
    form.querySelector("[data-typed='']")?.replaceChildren(answer);
    markFields(form);
  }

  async function ask(form, signal) {
    const body = new URLSearchParams(new FormData(form));
    const headers = { "X-CSRFToken": agentui.token(), "HX-Request": "true" };
    try {
      return await (await fetch(form.dataset.check, { method: "POST", body, headers, signal })).text();
    } catch {
      return '<p class="finding warn" data-unchecked>What you typed is not checked: the server cannot be reached.</p>';
    }
  }

  function check(form) {
    latest.get(form)?.abort();
    // The class goes on the slot, because a live update would remove it from the form.
    form.querySelector("[data-typed='']")?.classList.toggle("unsaved", agentui.hasUnsavedText(form));
    if (isAsSaved(form)) return slots(form).some((slot) => slot.firstChild) && show(form, "");
    const control = new AbortController();
    latest.set(form, control);
    setTimeout(async () => {
      const html = form.isConnected && !control.signal.aborted && (await ask(form, control.signal));
      if (html && !control.signal.aborted) show(form, html);
    }, PAUSE);
  }

  const forms = () => [...document.querySelectorAll("form[data-check]")];
  document.addEventListener("agentui:typed", ({ detail: form }) => form.dataset.check && form.isConnected && check(form));
  // The rest of the plan, the policy or the workspace may have changed since the unsaved text was checked.
  document.addEventListener("htmx:ws:after:message:incoming", () => {
    forms().filter((form) => form.closest(".step, .editor") && (agentui.hasUnsavedText(form) || form.querySelector(".unsaved"))).forEach(check);
  });
  document.addEventListener("htmx:ws:before:message:incoming", () => forms().filter((form) => form.querySelector("[data-unchecked]")).forEach(check));
  document.addEventListener("DOMContentLoaded", () => forms().filter((form) => form.dataset.keep).forEach(check));
})();
