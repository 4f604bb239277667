// What has been typed stays in this browser tab, through a reload or a lapsed sign-in, until it is sent or discarded.
(() => {
  const OWNERS = "form[data-draft], [data-rescue], form[data-keep]";
  const main = () => document.getElementById("main").dataset;
  const prefix = () => `draft ${main().user} `;
  const runPrefix = () => `${prefix()}run ${main().run} `;
  const read = (key) => JSON.parse(sessionStorage.getItem(key));
  const keptOfRun = () => Object.keys(sessionStorage).filter((key) => key.startsWith(runPrefix()));
  const fieldsOf = (owner) => (owner.elements ? [...owner.elements] : [owner]).filter((field) => field.name);

  function keyOf(owner) {
    const { keep, kept, draft } = owner.dataset;
    if (keep ?? kept) return prefix() + (keep ?? kept);
    return runPrefix() + (owner.closest(".editor")?.id ?? (owner.id || draft));
  }

  function snapshot(owner) {
    const edited = fieldsOf(owner).filter((field) => agentui.isUnsaved(field) || ("touched" in owner.dataset && field.matches("textarea, input:not([type])")));
    const kept = [...edited, ...owner.querySelectorAll("[data-kept-with]")];
    const draft = { fields: kept.map(({ name, value, defaultValue }) => ({ name, value, was: defaultValue })) };
    if (owner.dataset.keep) return draft;
    const editor = owner.closest(".editor")?.id;
    const where = editor ? { editor, url: owner.getAttribute("hx-post"), values: [...new FormData(owner)] } : { id: owner.id, draft: owner.dataset.draft };
    return { ...draft, ...where, name: agentui.nameOf(owner), blocks: "draft" in owner.dataset };
  }

  // A live update can take away what a form's key was made from.
  const keys = new WeakMap();
  agentui.forget = (owner) => sessionStorage.removeItem(keys.get(owner) ?? keyOf(owner));
  agentui.keptNames = () => [
    ...keptOfRun().map(read).filter((draft) => draft.blocks).map((draft) => draft.name),
    ...(read(`${prefix()}plan ${main().run}`) ? ["your changes to the plan's JSON"] : []),
  ];

  function keep(owner) {
    const isDraft = owner.isConnected && owner.matches(OWNERS) && (owner.elements ? agentui.isDraft : agentui.isUnsaved)(owner);
    if (!isDraft) return agentui.forget(owner);
    keys.set(owner, keyOf(owner));
    try {
      sessionStorage.setItem(keyOf(owner), JSON.stringify(snapshot(owner)));
    } catch {
      // The browser has no room: an older copy would mislead, and leaving the page asks first.
      agentui.forget(owner);
    }
  }

  document.addEventListener("agentui:typed", ({ detail: target }) => {
    (target.matches(OWNERS) || keys.has(target) ? [target] : target.querySelectorAll("[data-rescue]")).forEach(keep);
  });

  function fill(owner, { fields }) {
    for (const { name, value } of fields) {
      const field = fieldsOf(owner).find((each) => each.name === name);
      field.value = value;
      if (value) field.closest("details")?.setAttribute("open", "");
    }
    agentui.announce(owner);
  }

  // False if the place for it is gone, or now holds someone else's value.
  async function restore(draft) {
    if (draft.editor) {
      const target = document.getElementById(draft.editor);
      if (!target) return false;
      const body = new URLSearchParams(draft.values);
      target.addEventListener("htmx:config:request", ({ detail }) => (detail.ctx.request.body = body), { once: true });
      await htmx.ajax("POST", `${draft.url}?redraw`, { source: target, target });
      return Boolean(target.querySelector("form"));
    }
    const owner = document.getElementById(draft.id) ?? [...document.querySelectorAll(".planned [data-draft]")].find((form) => form.dataset.draft === draft.draft);
    const fits = owner && draft.fields.every(({ name, was }) => fieldsOf(owner).some((field) => field.name === name && field.defaultValue === was));
    if (fits) fill(owner, draft);
    return fits;
  }

  async function restoreRun() {
    const drafts = keptOfRun().map((key) => ({ key, ...read(key) }));
    const restored = await Promise.all(drafts.map(restore));
    const lost = drafts.filter((_, index) => !restored[index]);
    if (lost.length) agentui.rescue(lost.map(({ name }) => name), lost.flatMap(({ fields }) => fields.map(({ value }) => value).filter(Boolean)));
    lost.forEach(({ key }) => sessionStorage.removeItem(key));
  }

  document.addEventListener("DOMContentLoaded", () => {
    // A whole-page form has been taken once it has led to a run.
    if (document.getElementById("heading")) sessionStorage.removeItem(sessionStorage.getItem("sent"));
    sessionStorage.removeItem("sent");
    for (const form of document.querySelectorAll("form[data-keep]")) {
      const draft = read(keyOf(form));
      if ("touched" in form.dataset) keep(form);
      else if (draft) {
        fill(form, draft);
        form.querySelector("[data-restored]")?.removeAttribute("hidden");
      }
    }
    for (const note of document.querySelectorAll("[data-kept]")) note.hidden = !read(keyOf(note));
    if (document.getElementById("steps")) restoreRun();
  });

  document.addEventListener("submit", ({ target: form }) => {
    if (form.dataset.keep && form.method === "post") sessionStorage.setItem("sent", keyOf(form));
    if ("forget" in form.dataset) sessionStorage.clear();
  });

  // Closing the tab is the one way out that loses a draft; a link of this site is not.
  let followsLink = false;
  document.addEventListener("click", ({ target }) => {
    followsLink = target.closest("a[href]")?.origin === location.origin;
    setTimeout(() => (followsLink = false), 500);
    const owner = "discard" in target.dataset && target.closest("[data-keep], [data-kept]");
    if (!owner) return;
    agentui.forget(owner);
    if (owner.dataset.kept) owner.hidden = true;
  });
  addEventListener("beforeunload", (event) => {
    if (agentui.drafts().some((form) => !followsLink || !read(keyOf(form)))) event.preventDefault();
  });
})();
