// What has been typed and not yet saved is never passed over.
(() => {
  const TYPED = "input:not([type=hidden], [type=checkbox], [type=radio], [type=file]), textarea";

  function isEdited(field) {
    if (field.type === "checkbox") return field.checked !== field.defaultChecked;
    if (field.options) return field.selectedIndex !== Math.max([...field.options].findIndex((o) => o.defaultSelected), 0);
    // A one-line input drops line breaks by itself.
    const original = field.tagName === "INPUT" ? field.defaultValue?.replace(/[\r\n]/g, "") : field.defaultValue;
    return field.matches(TYPED) && field.value !== original;
  }

  const saved = new WeakMap();
  // A form that a live update has just taken off the page no longer passes events on.
  const announce = (element) => document.dispatchEvent(new CustomEvent("agentui:typed", { detail: element }));
  agentui.announce = announce;
  agentui.isUnsaved = (field) => isEdited(field) && saved.get(field) !== field.value;
  agentui.isDraft = (form) => "touched" in form.dataset || [...form.elements].some(agentui.isUnsaved);
  agentui.drafts = () => [...document.querySelectorAll("form[data-draft]")].filter(agentui.isDraft);
  agentui.markSaved = (scope) => {
    scope.querySelectorAll("input, textarea, select").forEach((field) => saved.set(field, field.value));
    scope.removeAttribute("data-touched");
    announce(scope);
  };
  agentui.rescue = (names, texts) => {
    const text = `The run moved on before you had sent ${[...new Set(names)].join(" and ")}. This is what you had typed:`;
    agentui.tell(null, text, texts.join("\n\n")).dataset.rescued = "";
  };
  agentui.nameOf = ({ dataset: { rescue, draft } }) => rescue ?? (draft.startsWith("your") ? draft : `your changes to ${draft}`);

  // One event for every way in which a form's values change.
  document.addEventListener("input", ({ target }) => announce(target.form ?? target.closest("form") ?? target));
  document.addEventListener("reset", ({ target }) => setTimeout(() => announce(target)));
  document.addEventListener("htmx:after:swap", () => document.querySelectorAll(".editor form[data-touched]").forEach(announce));

  document.addEventListener("htmx:config:request", (event) => {
    const [name] = "approves" in event.target.dataset ? [...agentui.drafts().map(agentui.nameOf), ...agentui.keptNames()] : [];
    if (!name) return;
    event.preventDefault();
    const verb = name.startsWith("your changes") ? "are not saved. Save or discard them" : "is not sent. Send or discard it";
    agentui.tell(event.target, `Nothing was done: ${name} ${verb} first.`);
  });

  // Someone else's action can take a form off the page. Its text is then shown, to be copied.
  let atRisk = [];
  document.addEventListener("htmx:ws:before:message:incoming", () => {
    atRisk = [...document.querySelectorAll(TYPED)]
      .map((field) => ({ field, text: field.value, was: field.defaultValue, owner: field.closest("[data-draft], [data-rescue]") }))
      .filter(({ field, owner }) => owner && (agentui.isUnsaved(field) || ("touched" in owner.dataset && field.value)))
      .filter(({ field }) => !field.closest(".htmx-request, :is(form, .bar):has(.htmx-request:is([data-remove], #approve))"));
  });
  document.addEventListener("htmx:ws:after:message:incoming", () => {
    const lost = atRisk.filter(({ field, text, was }) => !field.isConnected || (field.defaultValue !== was && field.value !== text));
    if (!lost.length) return;
    agentui.rescue(lost.map(({ owner }) => agentui.nameOf(owner)), lost.map(({ text }) => text));
    lost.forEach(({ owner }) => agentui.forget(owner));
  });
})();
