// What has been typed and not yet saved is never passed over.
(() => {
  const TYPED = "input:not([type=hidden], [type=checkbox], [type=radio], [type=file]), textarea";

  function isEdited(field) {
    if (field.type === "checkbox") return field.checked !== field.defaultChecked;
    if (field.type === "radio") return field.checked && !field.defaultChecked;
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
    [...(scope.elements ?? [scope])].forEach((field) => saved.set(field, field.value));
    scope.removeAttribute("data-touched");
    agentui.forget(scope);
    announce(scope);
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

  // Someone else's action can change a field under the person who is typing in it.
  let before = [];
  document.addEventListener("htmx:ws:before:message:incoming", () => {
    before = [...document.querySelectorAll(`[data-draft] :is(${TYPED})`)].map((field) => {
      const isAtRisk = agentui.isUnsaved(field) && !agentui.isBeingSent(field.form);
      return { field, name: field.name, text: field.value, was: field.defaultValue, isAtRisk };
    });
  });
  document.addEventListener("htmx:ws:after:message:incoming", () => {
    // Unsaved text stays, so that saving it shows both values. Any other field shows the plan, even while it has the focus.
    for (const { field, name, text, was, isAtRisk } of before.filter(({ field }) => field.isConnected)) {
      if (field.name !== name) field.value = field.defaultValue;
      else if (field.defaultValue !== was) field.value = isAtRisk ? text : field.defaultValue;
    }
  });
})();
