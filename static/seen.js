// A person decides only on what they have seen.
//
// A browser tab remembers, for each run, the version that it first showed. Every edit and decision names that version,
// and the server refuses it, with the diff, if another stands. Only the person's own action moves the number on:
//   - saving a change to that version;
//   - pressing "I have seen" under the diff;
//   - asking for a revision of that version, or starting it: the version that answers this, and no later one, is theirs.
// A live update, a reconnection, a reload and the back button never do. A step's question, and the
// revision of an outside agent's call, are held to the same rule.
//
// So is a preview. The first ready one that the tab shows of the version it has seen is the one whose hash an approval
// names. Another preview of that version takes its place only when the person presses "I have seen".
document.addEventListener("DOMContentLoaded", () => {
  const field = document.getElementById("seen");
  if (!field) return;
  const { user, run } = document.documentElement.dataset;
  const key = `seen ${user} ${run}`;
  const current = () => document.getElementById("bar").dataset;
  const previewField = document.getElementById("seen-preview");
  const shownPreview = () => document.getElementById("preview").dataset;
  const requests = new Set();

  let seen = JSON.parse(sessionStorage.getItem(key));
  // A number that is too high is left from before a backup was restored.
  if (!seen || seen.version > Number(current().version)) {
    seen = { version: Number(current().version), awaits: current().awaits, questions: {} };
  }

  function see(version) {
    if (Number(version) !== seen.version) seen = { version: Number(version), questions: {} };
  }

  function update() {
    if (seen.awaits && seen.awaits === current().answers) {
      see(current().version);
      // The planner may yet mend this version, and its mend answers the same request.
      seen.awaits = current().awaits;
    }
    const { hash, version } = shownPreview();
    if (hash && Number(version) === seen.version) seen.preview ??= hash;
    Object.assign(previewField, { value: seen.preview ?? "", disabled: !hash });
    for (const { dataset: { step, question } } of document.querySelectorAll(".question")) {
      const known = seen.questions[step];
      if (!known || (known.isAnswered && known.question !== question)) seen.questions[step] = { question };
    }
    field.value = seen.version;
    // The live update for one's own action can come before its answer does.
    if (!requests.size) showIfBehind();
    try {
      sessionStorage.setItem(key, JSON.stringify(seen));
    } catch {
      // The browser has no room. The rule then holds until this page is left.
    }
  }

  function showIfBehind() {
    const canAct = document.querySelector("#approve, #approve-plan, #resume, #editor-new, .question [name=decision]");
    document.getElementById("behind").hidden = !canAct || seen.version >= Number(current().version);
    const { hash, version } = shownPreview();
    document.getElementById("other-preview").hidden = !canAct || !hash || Number(version) !== seen.version || hash === seen.preview;
  }

  // The JSON editor is a page of its own, and says in the address which version it saved and which its text began as.
  // That text is the person's own only if they had got as far as that version.
  const saved = /^#saved-(\d+)-from-(\d+)$/.exec(location.hash);
  if (saved) {
    if (saved[2] <= seen.version && seen.version < saved[1]) see(saved[1]);
    history.replaceState(null, "", location.pathname);
  }
  update();
  document.addEventListener("htmx:ws:after:message:incoming", update);

  document.addEventListener("click", ({ target }) => {
    const { seen: version, seenStep: step, seenQuestion: question } = target.dataset;
    const isPreview = "seenPreview" in target.dataset;
    if (version) see(version);
    if (step) seen.questions[step] = { question };
    if (isPreview) seen.preview = shownPreview().hash;
    if (version || step || isPreview) update();
    if (version) document.querySelectorAll("dialog[open]").forEach(agentui.nameWhatWasSeen);
  });

  // The second click of a double click would land on whatever button the first has brought up, so it is ignored.
  document.addEventListener("click", (event) => {
    if (event.detail < 2 || !event.target.matches("button[data-approves], .question [name=decision]")) return;
    event.preventDefault();
    event.stopPropagation();
  }, { capture: true });

  document.addEventListener("htmx:config:request", (event) => {
    const { step, question, edited } = event.target.dataset;
    if (!question || seen.questions[step]?.question === question) return;
    event.preventDefault();
    const note = agentui.tell(null, `Nothing was done: ${edited ?? `what step ${step} waits for`} has changed since you first saw it. Read it again.`);
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: "I have read it again" });
    Object.assign(button.dataset, { seenStep: step, seenQuestion: question, dismiss: "" });
    note.appendChild(document.createElement("p")).append(button);
  });

  document.addEventListener("htmx:before:request", ({ detail: { ctx } }) => requests.add(ctx));
  document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
    requests.delete(ctx);
    if (ctx.response?.status < 300) {
      const { headers } = ctx.response;
      if (headers.has("X-Saved-Version")) see(headers.get("X-Saved-Version"));
      if (headers.has("X-Own-Request")) seen.awaits = headers.get("X-Own-Request");
      const [call, revision] = headers.get("X-Seen-Question")?.split(" ") ?? [];
      if (call) seen.questions[call] = { question: revision };
      // A step asks again because of the answer. A call changes only when someone edits it.
      const { step, question, edited } = ctx.sourceElement.dataset;
      if (question && !edited && seen.questions[step]?.question === question) seen.questions[step].isAnswered = true;
    }
    update();
  });
});
