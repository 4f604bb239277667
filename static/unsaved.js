// Tracks unsaved text: it stops an approval, and a live update does not overwrite it. A form takes part by saying in
// `data-subject` what it edits, such as "step 3".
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
  // The event is sent on the document, because it would not bubble from a form that a live update has just removed.
  const announce = (element) => document.dispatchEvent(new CustomEvent("agentui:typed", { detail: element }));
  agentui.announce = announce;
  agentui.isUnsaved = (field) => isEdited(field) && saved.get(field) !== field.value;
  agentui.hasUnsavedText = (form) => "touched" in form.dataset || [...form.elements].some(agentui.isUnsaved);
  agentui.unsavedForms = () => [...document.querySelectorAll("form[data-subject]")].filter(agentui.hasUnsavedText);
  agentui.markSaved = (scope) => {
    [...(scope.elements ?? [scope])].forEach((field) => saved.set(field, field.value));
    scope.removeAttribute("data-touched");
    agentui.forget(scope);
    announce(scope);
  };
  agentui.nameOf = ({ dataset: { rescue, subject } }) => rescue ?? (subject.startsWith("your") ? subject : `your changes to ${subject}`);

  // Every way in which a form's values can change leads to one event, `agentui:typed`.
  document.addEventListener("input", ({ target }) => announce(target.form ?? target.closest("form") ?? target));
  document.addEventListener("reset", ({ target }) => setTimeout(() => announce(target)));
  document.addEventListener("htmx:after:swap", () => document.querySelectorAll(".editor form[data-touched]").forEach(announce));

  document.addEventListener("htmx:config:request", (event) => {
    const [name] = "approves" in event.target.dataset ? [...agentui.unsavedForms().map(agentui.nameOf), ...agentui.keptNames()] : [];
    if (!name) return;
    event.preventDefault();
    const verb = name.startsWith("your changes") ? "are not saved. Save or discard them" : "is not sent. Send or discard it";
    agentui.tell(event.target, `Nothing was done: ${name} ${verb} first.`);
  });

  // Someone else's action can change a field under the person who is typing in it.
  let before = [];
  document.addEventListener("htmx:ws:before:message:incoming", () => {
    before = [...document.querySelectorAll(`[data-subject] :is(${TYPED})`)].map((field) => {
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
