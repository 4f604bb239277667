// Links the graph of the steps to their list: it marks the current step and its neighbours, and keeps it in view.
(() => {
  let current = null;

  function mark() {
    document.querySelectorAll(".order :is(.current, .near)").forEach((node) => node.classList.remove("current", "near"));
    const node = document.getElementById(`node-${current}`);
    if (!node) return null;
    const before = node.dataset.needs.split(" ").map((need) => document.getElementById(`node-${need}`));
    const after = document.querySelectorAll(`.order [data-needs~="${current}"]`);
    [...before, ...after].forEach((each) => each?.classList.add("near"));
    node.classList.add("current");
    return node;
  }

  function reveal(node) {
    if (!node) return;
    const frame = node.closest(".graph");
    const [box, view] = [node.getBoundingClientRect(), frame.getBoundingClientRect()];
    if (box.top < view.top || box.bottom > view.bottom) frame.scrollTop += box.top - view.top - view.height / 2;
  }

  function select({ target }) {
    const key = target.closest?.(".step, .order a")?.id.replace(/^(step|node)-/, "") ?? null;
    if (key === current) return;
    current = key;
    const node = mark();
    if (!target.closest(".graph")) reveal(node);
  }
  document.addEventListener("focusin", select);
  document.addEventListener("pointerover", select);

  // While nobody points at a step, the graph follows the one that is running or has failed.
  function follow() {
    if (!mark() && !document.querySelector(".graph:hover")) reveal(document.querySelector(".order .accent, .order .red"));
  }
  document.addEventListener("htmx:ws:after:message:incoming", follow);
})();
