// The diff of all files: folding them, commenting on a line, and marking what differs from the preview seen before.
(() => {
  const isLine = (row) => row.matches(".commentable .lines > div:not(.gap)");
  const placeOf = ({ dataset }) => (dataset.new ? `new ${dataset.new}` : `old ${dataset.old}`);

  function foldAll(button) {
    const files = [...button.closest(".files").querySelectorAll(".file")];
    const isAnyOpen = files.some((file) => file.open);
    // By a click, so that a live update leaves them as they are.
    files.filter((file) => file.open === isAnyOpen).forEach((file) => file.firstElementChild.click());
  }

  function optionFor(row) {
    const sign = row.matches(".added") ? "+" : row.matches(".removed") ? "−" : " ";
    return new Option(`${row.dataset.new || row.dataset.old} ${sign} ${row.textContent.trim().slice(0, 90)}`, placeOf(row));
  }

  function commentOn(file, row) {
    const dialog = document.getElementById("line-comment");
    const { elements } = dialog.querySelector("form");
    const rows = [...file.querySelectorAll(".lines > div")].filter(isLine);
    elements.file.value = file.dataset.digest;
    elements.line.replaceChildren(...rows.map(optionFor));
    elements.line.value = placeOf(row ?? rows.find((each) => each.matches(".added")) ?? rows[0]);
    dialog.querySelector("h2 code").textContent = file.querySelector("summary code").textContent;
    dialog.querySelector(".refusal").replaceChildren();
    dialog.showModal();
    (row ? elements.comment : elements.line).focus();
  }

  document.addEventListener("click", ({ target }) => {
    if ("foldAll" in target.dataset) foldAll(target);
    if ("lineComment" in target.dataset) commentOn(target.closest(".file"));
    // A click on the row itself is on its numbers, because its text is in a child.
    if (isLine(target)) commentOn(target.closest(".file"), target);
  });

  // The browser remembers the last two previews of a run that it has shown this person. Only their hashes are kept.
  let compared;
  function compareWithLastSeen() {
    const target = document.getElementById("since-seen");
    if (!target || document.hidden) return;
    const hash = document.getElementById("preview").dataset.diff; // a failed or stale preview has one too
    if (hash === compared) return;
    compared = hash;
    target.replaceChildren();
    if (!hash) return;
    const { user, run } = document.documentElement.dataset;
    const key = `previews ${user} ${run}`;
    const [earlier] = (JSON.parse(localStorage.getItem(key)) ?? []).filter((each) => each !== hash).slice(-1);
    try {
      localStorage.setItem(key, JSON.stringify(earlier ? [earlier, hash] : [hash]));
    } catch {
      // The browser has no room, so the next preview is not compared with this one.
    }
    if (earlier) htmx.ajax("GET", `${target.dataset.url}?seen=${earlier}&shown=${hash}`, { source: target, target });
  }

  function markFiles() {
    const marks = new Map([...document.querySelectorAll("#since-seen [data-marks]")].map(({ dataset }) => [dataset.marks, dataset.as]));
    for (const badge of document.querySelectorAll("#files .since")) {
      badge.textContent = marks.get(badge.closest(".file").id) ?? "";
    }
  }

  function openLinkedFile() {
    const file = /^#file-\w+$/.test(location.hash) && document.querySelector(location.hash);
    if (file && !file.open) file.firstElementChild.click();
  }

  for (const name of ["DOMContentLoaded", "visibilitychange", "htmx:ws:after:message:incoming", "htmx:after:swap"]) {
    document.addEventListener(name, () => {
      compareWithLastSeen();
      markFiles();
    });
  }
  addEventListener("hashchange", openLinkedFile);
  document.addEventListener("DOMContentLoaded", openLinkedFile);
})();
