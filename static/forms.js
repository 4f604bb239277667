// Dialogs, editors and drafts: what is typed is neither lost nor passed over.
(() => {
  const isEdited = (field) => {
    if (field.type === "checkbox") return field.checked !== field.defaultChecked;
    if (field.options) return field.selectedIndex !== Math.max([...field.options].findIndex((o) => o.defaultSelected), 0);
    // A one-line input drops line breaks by itself.
    const original = field.tagName === "INPUT" ? field.defaultValue.replace(/[\r\n]/g, "") : field.defaultValue;
    return field.matches("input, textarea") && field.value !== original;
  };
  const drafts = () =>
    [...document.querySelectorAll("form[data-draft]:not([data-sent])")].filter(
      (form) => "touched" in form.dataset || [...form.elements].some(isEdited),
    );

  function tell(source, text) {
    const note = Object.assign(document.createElement("p"), { className: "note red", role: "alert", textContent: text });
    (source.closest("form")?.querySelector(".refusal") ?? document.getElementById("notice"))?.replaceChildren(note);
  }

  function close(element) {
    element.closest("dialog")?.close();
    const editor = element.closest(".editor");
    if (!editor) return;
    editor.replaceChildren();
    editor.closest(".step")?.querySelector("summary").focus();
  }

  document.addEventListener("click", ({ target }) => {
    if (target.dataset.dialog) document.getElementById(target.dataset.dialog).showModal();
    if ("close" in target.dataset) close(target);
    if ("dismiss" in target.dataset) target.closest(".note").remove();
  });

  document.addEventListener("htmx:config:request", (event) => {
    // Live parts are rendered once for many people, so they cannot hold anyone's token.
    event.detail.ctx.request.headers["X-CSRFToken"] = document.cookie.match(/(?:^|; )agentui_csrf=([^;]*)/)?.[1] ?? "";
    const [draft] = "approves" in event.target.dataset ? drafts() : [];
    if (draft) {
      event.preventDefault();
      tell(event.target, `Nothing was approved: your changes to ${draft.dataset.draft} are not saved. Save or undo them first.`);
    }
  });

  // On the document, because the socket may have removed the source by the time that the answer comes.
  document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
    const source = ctx.sourceElement;
    if (!ctx.response) return ctx.status?.startsWith("error") && tell(source, "The server cannot be reached. Nothing that you typed is lost; try again.");
    if (ctx.response.status >= 300 || ctx.request.method !== "POST" || source.tagName === "SELECT") return;
    document.getElementById("notice")?.replaceChildren();
    if (source.tagName === "FORM") {
      if (source.closest("dialog")) source.reset();
      if (source.dataset.draft) source.querySelectorAll("input:not([type=hidden]), textarea").forEach((f) => (f.defaultValue = f.value));
      close(source);
    }
    // With no socket, nothing else would show what the action did.
    if (document.getElementById("connection").dataset.state === "lost" && !drafts().length) location.reload();
  });

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!("once" in form.dataset)) return;
    if ("sent" in form.dataset) return event.preventDefault();
    form.dataset.sent = "";
    setTimeout(() => delete form.dataset.sent, 5000);
  });
  addEventListener("beforeunload", (event) => drafts().length && event.preventDefault());
})();
