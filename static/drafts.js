// What has been typed and not yet saved is neither lost nor passed over.
(() => {
  const TYPED = "input:not([type=hidden], [type=checkbox], [type=file]), textarea";

  function isEdited(field) {
    if (field.type === "checkbox") return field.checked !== field.defaultChecked;
    if (field.options) return field.selectedIndex !== Math.max([...field.options].findIndex((o) => o.defaultSelected), 0);
    // A one-line input drops line breaks by itself.
    const original = field.tagName === "INPUT" ? field.defaultValue?.replace(/[\r\n]/g, "") : field.defaultValue;
    return field.matches(TYPED) && field.value !== original;
  }

  const saved = new WeakMap();
  const isUnsaved = (field) => isEdited(field) && saved.get(field) !== field.value;
  agentui.markSaved = (scope) => scope?.querySelectorAll("input, textarea, select").forEach((f) => saved.set(f, f.value));
  agentui.drafts = () =>
    [...document.querySelectorAll("form[data-draft]")].filter((f) => "touched" in f.dataset || [...f.elements].some(isUnsaved));

  document.addEventListener("htmx:config:request", (event) => {
    const [draft] = "approves" in event.target.dataset ? agentui.drafts() : [];
    if (!draft) return;
    event.preventDefault();
    agentui.tell(event.target, `Nothing was done: your changes to ${draft.dataset.draft} are not saved. Save or undo them first.`);
  });
  addEventListener("beforeunload", (event) => agentui.drafts().length && event.preventDefault());

  // Someone else's action can take a form off the page. Its text is then shown, to be copied.
  let atRisk = [];
  document.addEventListener("htmx:ws:before:message:incoming", () => {
    atRisk = [...document.querySelectorAll(TYPED)]
      .map((field) => ({ field, text: field.value, was: field.defaultValue, owner: field.closest("[data-draft], [data-rescue]") }))
      .filter(({ field, owner }) => owner && isUnsaved(field) && !field.closest(".htmx-request, :is(form, .bar):has(.htmx-request)"));
  });
  document.addEventListener("htmx:ws:after:message:incoming", () => {
    const lost = atRisk.filter(({ field, text, was }) => !field.isConnected || (field.defaultValue !== was && field.value !== text));
    if (!lost.length) return;
    const names = new Set(lost.map(({ owner }) => owner.dataset.rescue ?? `your changes to ${owner.dataset.draft}`));
    const text = `The run moved on before you had sent ${[...names].join(" and ")}. This is what you had typed:`;
    agentui.tell(null, text, lost.map((each) => each.text).join("\n\n"));
  });

  // Whole-page forms keep their text in this tab until they have led to a run, so it outlasts a lapsed sign-in.
  const boxes = (form) => [...form.querySelectorAll("textarea")];
  document.addEventListener("input", ({ target: { form } }) => {
    if (form?.dataset.keep) sessionStorage.setItem(form.dataset.keep, JSON.stringify(boxes(form).map((box) => box.value)));
  });
  document.addEventListener("submit", ({ target: form }) => {
    if (form.dataset.keep) sessionStorage.setItem("sent", form.dataset.keep);
    if ("forget" in form.dataset) sessionStorage.clear();
  });
  document.addEventListener("DOMContentLoaded", () => {
    if (document.getElementById("heading")) sessionStorage.removeItem(sessionStorage.getItem("sent"));
    sessionStorage.removeItem("sent");
    for (const form of document.querySelectorAll("form[data-keep]:not([data-touched])")) {
      JSON.parse(sessionStorage.getItem(form.dataset.keep) ?? "[]").forEach((text, index) => {
        boxes(form)[index].value = text;
        if (text) boxes(form)[index].closest("details")?.setAttribute("open", "");
      });
    }
  });
})();
