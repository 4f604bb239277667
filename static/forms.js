// Dialogs, editors, and the requests that they send.
const agentui = {
  // Shows an error where the person is looking: in the form that `source` is in, or else above the bar.
  tell(source, text) {
    const note = Object.assign(document.createElement("div"), { className: "note red", role: "alert" });
    const dismiss = Object.assign(document.createElement("button"), { type: "button", className: "link dismiss" });
    dismiss.dataset.dismiss = "";
    dismiss.textContent = "Dismiss";
    note.append(dismiss, text);
    (source?.closest("form")?.querySelector(".refusal") ?? document.getElementById("notice"))?.replaceChildren(note);
    return note;
  },
  // Replaces the notes that say that the server cannot be reached.
  serverIsBack() {
    for (const note of document.querySelectorAll("[data-unreached]")) {
      note.className = "note amber";
      note.lastChild.textContent = "The server is back. If the page does not show what you sent while it was away, send it again.";
      delete note.dataset.unreached;
    }
  },
  // Puts the version and the preview that this person has seen into a dialog's form. See seen.js.
  nameWhatWasSeen(dialog) {
    for (const [name, id] of [["version", "seen"], ["preview", "seen-preview"]]) {
      const { value = "", disabled = false } = document.getElementById(id) ?? {};
      dialog.querySelectorAll(`[name=${name}]`).forEach((input) => Object.assign(input, { value, disabled }));
    }
  },
  // The CSRF token, from its cookie. Live parts are rendered once for many people, so they cannot hold it.
  token: () => document.cookie.match(/(?:^|; )agentui_csrf=([^;]*)/)?.[1] ?? "",
};

(() => {
  function close(element) {
    element.closest("dialog")?.close();
    const editor = element.closest(".editor");
    if (!editor) return;
    agentui.forget(editor);
    editor.replaceChildren();
    (editor.closest(".step")?.querySelector("summary") ?? document.querySelector("#tally button:last-child"))?.focus();
  }

  function open(dialog) {
    agentui.nameWhatWasSeen(dialog);
    dialog.querySelector(".refusal")?.replaceChildren();
    // A comment that was typed in the bar goes with whichever decision is taken.
    const [inBar, inDialog] = commentFields(dialog);
    if (inBar?.value && inDialog) {
      move(inBar, inDialog);
      carrying.add(dialog);
    }
    dialog.showModal();
  }

  const carrying = new WeakSet();
  const commentFields = (dialog) => [document.getElementById("approval-comment"), dialog.querySelector("[name=comment]")];
  function move(from, to) {
    to.value = [from.value, to.value].filter(Boolean).join("\n");
    from.value = "";
    [from, to].forEach(agentui.announce);
  }
  // Going back returns the comment to the bar, unless it has grown past the one line that the bar can hold.
  document.addEventListener("close", ({ target: dialog }) => {
    if (!carrying.delete(dialog)) return;
    const [inBar, inDialog] = commentFields(dialog);
    if (inBar && !inDialog.value.includes("\n")) move(inDialog, inBar);
  }, { capture: true });

  document.addEventListener("click", ({ target }) => {
    const { dialog } = target.dataset;
    if (dialog) open(document.getElementById(dialog));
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

  // The forms and fields whose text a request submits. Other buttons send nothing of what is typed beside them.
  function submittedBy({ sourceElement: source, request }) {
    if (request.method !== "POST" || /\?(estimate|redraw)$/.test(request.action) || source.matches("[data-keep]")) return [];
    if (source.matches("#approve, #approve-plan")) return [document.getElementById("approval-comment")];
    if (!source.matches("form, [data-remove]")) return [];
    const form = source.closest("form");
    return [form, ...form.querySelectorAll("[data-rescue]")];
  }
  // They are noted when the request leaves, because a live update can remove them before the answer comes.
  const underWay = new Map();
  agentui.isBeingSent = (owner) => [...underWay.values()].some((owners) => owners.includes(owner));
  document.addEventListener("htmx:before:request", ({ detail: { ctx } }) => underWay.set(ctx, submittedBy(ctx)));

  document.addEventListener("htmx:after:request", ({ detail: { ctx } }) => {
    const isRefused = ctx.response.status >= 300;
    // The page is about to be left, and the browser would warn of unsaved text.
    if (ctx.response.headers.has("HX-Redirect")) underWay.get(ctx)?.forEach(agentui.markSaved);
    // A refusal must not take the place of an open editor.
    if (isRefused && ctx.target?.matches?.(".editor")) ctx.target = ctx.target.querySelector(".refusal") ?? document.getElementById("notice");
    // htmx would drop the answer for a form that the socket has taken away.
    if (isRefused && ctx.target?.matches?.(".refusal") && !ctx.target.isConnected) ctx.target = document.getElementById("notice");
  });

  function showPicker({ target: picker, response }) {
    if (response.status < 300) return picker.showModal();
    document.getElementById("notice").replaceChildren(...picker.children);
  }

  document.addEventListener("reset", ({ target }) => target.querySelector(".refusal")?.replaceChildren());

  document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
    const owners = underWay.get(ctx) ?? [];
    underWay.delete(ctx);
    finish(ctx, owners);
    if (owners.length) agentui.restore();
  });

  function finish(ctx, owners) {
    const source = ctx.sourceElement;
    if (!ctx.response) {
      const text = "The server cannot be reached. Nothing that you typed is lost; try again.";
      if (ctx.status?.startsWith("error")) agentui.tell(source.isConnected ? source : null, text).dataset.unreached = "";
      return;
    }
    agentui.serverIsBack();
    if (ctx.target?.id === "picker") return showPicker(ctx);
    if (ctx.response.status >= 300 || ctx.request.method !== "POST") return;
    // These requests save nothing, so what was typed is still unsaved.
    if (ctx.request.action.endsWith("?estimate") || source.matches("[data-keep]")) return;
    // What was typed beside the Edit button has moved into the editor.
    if (ctx.request.action.endsWith("?redraw")) return "edit" in source.dataset && source.form?.reset();
    document.getElementById("notice")?.replaceChildren();
    if (source.closest("dialog, [data-resets]")) source.reset();
    // A comment that has been recorded must not go with the next decision too.
    if (source.matches("#approve, #approve-plan")) owners[0].value = "";
    owners.forEach(agentui.markSaved);
    if (source.tagName === "FORM") close(source);
    // With no socket, nothing else would show what the action did to a run. Other pages get their answer at once.
    const isCutOff = document.getElementById("heading") && document.getElementById("connection").dataset.state === "lost";
    if (isCutOff && !agentui.unsavedForms().length) agentui.reload();
  }

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (!("once" in form.dataset)) return;
    if ("sent" in form.dataset) return event.preventDefault();
    form.dataset.sent = "";
    setTimeout(() => delete form.dataset.sent, 5000);
  });
})();
