// Keeps unsaved text in this browser tab until it is sent or discarded: through a reload, an expired sign-in, and
// whatever other people do to the run. While its form is gone, the text is shown above the bar. It goes back into the
// form as soon as that returns.
(() => {
  const OWNERS = "form[data-subject], [data-rescue], form[data-keep]";
  const { user, run } = document.documentElement.dataset;
  const prefix = () => `unsaved ${user} `;
  const runPrefix = () => `${prefix()}run ${run} `;
  const read = (key) => JSON.parse(sessionStorage.getItem(key));
  const keptOfRun = () => Object.keys(sessionStorage).filter((key) => key.startsWith(runPrefix())).sort();
  const fieldsOf = (owner) => (owner.elements ? [...owner.elements] : [owner]).filter((field) => field.name);
  const hasUnsaved = (owner) => (owner.elements ? agentui.hasUnsavedText : agentui.isUnsaved)(owner);

  function keyOf(owner) {
    const { keep, kept, subject } = owner.dataset;
    if (keep ?? kept) return prefix() + (keep ?? kept);
    return runPrefix() + (owner.closest(".editor")?.id ?? (owner.id || subject));
  }

  function snapshot(owner) {
    // In a form that the server has sent back, what was typed can no longer be told from what was there.
    const isTyped = (field) => "touched" in owner.dataset && field.matches("textarea, input:not([type]), [type=radio]:checked");
    const edited = fieldsOf(owner).filter((field) => field.type !== "checkbox" && (agentui.isUnsaved(field) || isTyped(field)));
    const kept = [...edited, ...owner.querySelectorAll("[data-kept-with]")];
    const entry = { fields: kept.map(({ name, value, defaultValue }) => ({ name, value, was: defaultValue })) };
    if (owner.dataset.keep) return entry;
    const editor = owner.closest(".editor")?.id;
    const where = editor ? { editor, url: owner.getAttribute("hx-post"), values: [...new FormData(owner)] } : { id: owner.id, subject: owner.dataset.subject };
    return { ...entry, ...where, name: agentui.nameOf(owner), blocks: "subject" in owner.dataset };
  }

  // The element that each text was typed in. A live update can take away what its key was made from.
  const homes = new Map();
  function drop(key) {
    sessionStorage.removeItem(key);
    homes.delete(key);
  }
  agentui.forget = (owner) => {
    for (const [key, home] of homes) if (home === owner) drop(key);
    if (owner.isConnected) drop(keyOf(owner));
  };
  agentui.keptNames = () => [
    ...keptOfRun().map(read).filter((entry) => entry.blocks).map((entry) => entry.name),
    ...(read(`${prefix()}plan ${run}`) ? ["your changes to the plan's JSON"] : []),
  ];

  function keep(owner) {
    if (!owner.isConnected) return;
    if (!hasUnsaved(owner)) return agentui.forget(owner);
    homes.set(keyOf(owner), owner);
    try {
      sessionStorage.setItem(keyOf(owner), JSON.stringify(snapshot(owner)));
    } catch {
      // The browser has no room: an older copy would mislead, and leaving the page asks first.
      agentui.forget(owner);
    }
  }

  document.addEventListener("agentui:typed", ({ detail: target }) => {
    (target.matches(OWNERS) ? [target] : target.querySelectorAll("[data-rescue]")).forEach(keep);
  });

  function fill(owner, { fields }) {
    for (const { name, value } of fields) {
      const field = fieldsOf(owner).find((each) => each.name === name && (each.type !== "radio" || each.value === value));
      if (!field || field.disabled) continue;
      if (field.type === "radio") field.checked = true;
      else field.value = value;
      if (value) field.closest("details")?.setAttribute("open", "");
    }
    agentui.announce(owner);
  }

  function isInPlace(key, entry) {
    const home = homes.get(key);
    // The live update for one's own action can remove its form before the answer says that the text has arrived.
    if (home && agentui.isBeingSent(home)) return true;
    if (entry.editor) return Boolean(document.getElementById(entry.editor)?.querySelector("form"));
    const holds = ({ name, value }) => fieldsOf(home).some((field) => field.name === name && field.value === value);
    return home?.isConnected && entry.fields.every(holds);
  }

  // Does nothing if the place for the text is gone, or now holds someone else's value.
  async function putBack(entry) {
    if (entry.editor) {
      const target = document.getElementById(entry.editor);
      if (!target) return;
      const body = new URLSearchParams(entry.values);
      target.addEventListener("htmx:config:request", ({ detail }) => (detail.ctx.request.body = body), { once: true });
      return htmx.ajax("POST", `${entry.url}?redraw`, { source: target, target });
    }
    const owner = document.getElementById(entry.id) ?? [...document.querySelectorAll(".planned [data-subject]")].find((form) => form.dataset.subject === entry.subject);
    const isAsLeft = ({ name, was }) => fieldsOf(owner).some((field) => field.name === name && field.defaultValue === was);
    if (owner && entry.fields.every(isAsLeft)) fill(owner, entry);
  }

  function noteFor(key) {
    const { name, fields } = read(key);
    const note = document.getElementById("rescue").content.firstElementChild.cloneNode(true);
    const text = fields.map(({ value }) => value).filter(Boolean).join("\n\n");
    note.dataset.key = key;
    note.querySelector("span").textContent = name;
    Object.assign(note.querySelector("pre"), { textContent: text, hidden: !text });
    return note;
  }

  const displaced = () => keptOfRun().filter((key) => !isInPlace(key, read(key)));
  async function restoreAll() {
    // Someone else may have saved the very text that was typed.
    for (const [key, home] of homes) if (home.matches(".planned form") && isInPlace(key, read(key)) && !hasUnsaved(home)) drop(key);
    await Promise.allSettled(displaced().map(read).map(putBack));
    const [list, keys] = [document.getElementById("rescued"), displaced()];
    // The list is rebuilt only if it has changed, so that a live update does not disturb someone who is copying from
    // it.
    if (String(keys) !== String([...list.children].map((note) => note.dataset.key))) list.replaceChildren(...keys.map(noteFor));
  }
  // One at a time, or an editor that is on its way back would be asked for twice.
  let restoring = Promise.resolve();
  agentui.restore = () => document.getElementById("steps") && (restoring = restoring.then(restoreAll, restoreAll));
  document.addEventListener("htmx:ws:after:message:incoming", agentui.restore);

  document.addEventListener("DOMContentLoaded", () => {
    // A whole-page form was accepted if it has led to a run's page, so its text need not be kept.
    if (document.getElementById("heading")) sessionStorage.removeItem(sessionStorage.getItem("sent"));
    sessionStorage.removeItem("sent");
    for (const form of document.querySelectorAll("form[data-keep]")) {
      const entry = read(keyOf(form));
      if ("touched" in form.dataset) keep(form);
      else if (entry) {
        fill(form, entry);
        form.querySelector("[data-restored]")?.removeAttribute("hidden");
      }
    }
    for (const note of document.querySelectorAll("[data-kept]")) note.hidden = !read(keyOf(note));
    agentui.restore();
  });

  // Closing the tab loses what is kept, so the browser asks first. Following a link or a form of this site loses
  // nothing.
  let staysOnSite = false;
  function stayOnSite() {
    staysOnSite = true;
    setTimeout(() => (staysOnSite = false), 500);
  }
  agentui.reload = () => {
    stayOnSite();
    location.reload();
  };

  document.addEventListener("submit", ({ target: form }) => {
    if (form.dataset.keep && form.method === "post") sessionStorage.setItem("sent", keyOf(form));
    if ("forget" in form.dataset) {
      sessionStorage.clear();
      homes.clear();
    } else if (!form.hasAttribute("hx-post")) stayOnSite();
  });

  document.addEventListener("click", ({ target }) => {
    if (target.closest("a[href]")?.origin === location.origin) stayOnSite();
    const owner = "discard" in target.dataset && target.closest("[data-keep], [data-kept], [data-key]");
    if (!owner) return;
    drop(owner.dataset.key ?? keyOf(owner));
    if (owner.dataset.kept) owner.hidden = true;
    if (owner.dataset.key) owner.remove();
  });

  addEventListener("beforeunload", (event) => {
    const hasText = (owner) => fieldsOf(owner).some((field) => field.matches("textarea, input:not([type])") && field.value && field.checkVisibility());
    const onPage = [...document.querySelectorAll(OWNERS)].filter((owner) => hasUnsaved(owner) && hasText(owner));
    const wouldLose = staysOnSite
      ? agentui.unsavedForms().some((form) => !read(keyOf(form)))
      : onPage.length || agentui.unsavedForms().length || agentui.keptNames().length || document.querySelector("#rescued > *");
    if (wouldLose) event.preventDefault();
  });
})();
