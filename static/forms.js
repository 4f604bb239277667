// Dialogs, editors, and the requests that they send.
const agentui = {
  // Says something where the person is looking: in the form at hand, or else above the bar.
  tell(source, text, quoted) {
    const note = Object.assign(document.createElement("div"), { className: "note red", role: "alert" });
    const dismiss = Object.assign(document.createElement("button"), { type: "button", className: "link dismiss" });
    dismiss.dataset.dismiss = "";
    dismiss.textContent = "Dismiss";
    note.append(dismiss, text);
    if (quoted) note.append(Object.assign(document.createElement("pre"), { className: "text", textContent: quoted }));
    (source?.closest("form")?.querySelector(".refusal") ?? document.getElementById("notice"))?.replaceChildren(note);
    return note;
  },
  // Live parts are rendered once for many people, so they cannot hold anyone's token.
  token: () => document.cookie.match(/(?:^|; )agentui_csrf=([^;]*)/)?.[1] ?? "",
};

(() => {
  function close(element) {
    element.closest("dialog")?.close();
    const editor = element.closest(".editor");
    if (!editor) return;
    agentui.forget(editor);
    editor.replaceChildren();
    (editor.closest(".step")?.querySelector("summary") ?? document.querySelector("#tally button"))?.focus();
  }

  function open(dialog) {
    dialog.querySelectorAll("[name=version]").forEach((input) => (input.value = document.getElementById("seen")?.value ?? ""));
    dialog.querySelector(".refusal")?.replaceChildren();
    dialog.showModal();
  }

  document.addEventListener("click", ({ target }) => {
    const { dialog, seen } = target.dataset;
    if (dialog) open(document.getElementById(dialog));
    // Only this button moves on to another's version, so that a double click on Approve cannot.
    if (seen) document.querySelectorAll("#seen, dialog[open] [name=version]").forEach((input) => (input.value = seen));
    if ("close" in target.dataset) close(target);
    if ("dismiss" in target.dataset) target.closest(".note").remove();
  });

  document.addEventListener("htmx:config:request", (event) => {
    const { ctx } = event.detail;
    ctx.request.headers["X-CSRFToken"] = agentui.token();
    const openEditor = event.target.matches("button") && ctx.target.matches?.(".editor") && ctx.target.querySelector("form");
    if (openEditor) {
      event.preventDefault();
      openEditor.querySelector("input:not([type=hidden]), textarea").focus();
    }
  });

  // The socket can take a form away before its answer comes. htmx would drop the answer, and the saved version with it.
  document.addEventListener("htmx:after:request", ({ detail: { ctx } }) => {
    if (!ctx.target?.matches?.(".refusal") || ctx.target.isConnected) return;
    ctx.target = document.getElementById("notice");
    if (ctx.response.status < 300) ctx.swap = "none";
  });

  function showPicker({ target: picker, response }) {
    if (response.status < 300) return picker.showModal();
    document.getElementById("notice").replaceChildren(...picker.children);
  }

  document.addEventListener("reset", ({ target }) => target.querySelector(".refusal")?.replaceChildren());

  document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
    const source = ctx.sourceElement;
    if (!ctx.response) {
      const text = "The server cannot be reached. Nothing that you typed is lost; try again.";
      return ctx.status?.startsWith("error") && agentui.tell(source, text);
    }
    if (ctx.target?.id === "picker") return showPicker(ctx);
    if (ctx.response.status >= 300 || ctx.request.method !== "POST") return;
    // These only ask, so what was typed is still a draft.
    if (ctx.request.action.endsWith("?estimate") || source.matches("[data-keep]")) return;
    // What was typed beside the Edit button has moved into the editor.
    if (ctx.request.action.endsWith("?redraw")) return "edit" in source.dataset && source.form.reset();
    document.querySelector("#notice > :not([data-rescued])")?.remove();
    if (source.closest("dialog, [data-resets]")) source.reset();
    // Other buttons send nothing of what is typed beside them.
    if (source.matches("form, #approve, [data-remove]")) agentui.markSaved(source.closest("form") ?? document.getElementById("bar"));
    if (source.tagName === "FORM") close(source);
    // With no socket, nothing else would show what the action did to a run. Other pages get their answer at once.
    const isCutOff = document.getElementById("heading") && document.getElementById("connection").dataset.state === "lost";
    if (isCutOff && !agentui.drafts().length) location.reload();
  });

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!("once" in form.dataset)) return;
    if ("sent" in form.dataset) return event.preventDefault();
    form.dataset.sent = "";
    setTimeout(() => delete form.dataset.sent, 5000);
  });
})();
