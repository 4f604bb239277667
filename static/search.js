// The panel for the thought that is selected in a search's tree.
(() => {
  function show(url) {
    htmx.ajax("GET", url, { source: "#selected", target: "#selected", swap: "outerMorph" }).then(mark);
  }

  function mark() {
    document.querySelector(".tree [aria-current]")?.removeAttribute("aria-current");
    document.getElementById(document.getElementById("selected").dataset.for)?.firstElementChild.setAttribute("aria-current", "true");
  }

  document.addEventListener("click", ({ target }) => {
    const box = target.closest("[data-thought]");
    if (!box) return;
    const url = box.closest(".tree").dataset.thoughts + box.dataset.thought;
    document.getElementById("selected").dataset.url = url;
    show(url);
  });

  let refresh;
  document.addEventListener("htmx:ws:after:message:incoming", () => {
    if (!document.getElementById("selected")?.dataset.url) return;
    mark();
    refresh ??= setTimeout(() => {
      refresh = null;
      show(document.getElementById("selected").dataset.url);
    }, 250);
  });
})();
