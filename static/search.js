// The panel for the thought that is selected in a tree.
(() => {
  const panel = () => document.getElementById("selected");
  const selectedBox = () => document.getElementById(panel()?.dataset.for)?.firstElementChild;

  let wanted;
  async function load() {
    await htmx.ajax("GET", wanted, { source: "#selected", target: "#selected", swap: "outerMorph" });
    agentui.drawTrees();
  }

  function close() {
    const box = selectedBox();
    wanted = null;
    panel().replaceChildren();
    delete panel().dataset.for;
    box?.focus();
    agentui.drawTrees();
  }

  // On a narrow screen the panel lies over the page, above the bar, and must not cover the thought itself.
  function reveal() {
    if (getComputedStyle(panel()).position !== "fixed") return panel().scrollIntoView({ block: "nearest" });
    const covered = selectedBox()?.getBoundingClientRect().bottom - panel().getBoundingClientRect().top + 12;
    if (covered > 0) scrollBy(0, covered);
  }

  document.addEventListener("click", async ({ target, detail: clicks }) => {
    if (target.closest("[data-unselect]")) return close();
    const box = target.closest("[data-thought]");
    if (!box) return;
    wanted = box.closest(".tree").dataset.thoughts + box.dataset.thought;
    await load();
    reveal();
    if (!clicks) panel().focus({ preventScroll: true });
  });
  document.addEventListener("keydown", ({ key, target }) => key === "Escape" && target.closest("#selected") && close());

  // The answer is dropped if the person has moved on, or if the thought has gone, as when a search starts anew.
  document.addEventListener("htmx:before:swap", (event) => {
    const { target, request, response } = event.detail.ctx ?? {};
    if (target?.id !== "selected" || (request.action === wanted && response.status !== 404)) return;
    event.preventDefault();
    if (request.action === wanted) close();
  });

  let refresh;
  document.addEventListener("htmx:ws:after:message:incoming", () => {
    if (!wanted) return;
    refresh ??= setTimeout(() => {
      refresh = null;
      if (wanted) load();
    }, 250);
  });

  document.addEventListener("DOMContentLoaded", () => {
    const dock = document.querySelector(".dock");
    if (dock) new ResizeObserver(() => document.body.style.setProperty("--dock", `${dock.offsetHeight}px`)).observe(dock);
  });
})();
