// The calls of an outside agent that wait for a person, and comments on the passages of its plan.
(() => {
  // A live update can move one call's buttons to where another's were, so they take no click for a moment after that.
  const decisions = () => [...document.querySelectorAll("#waiting-calls .decision")];
  const placeOf = (row) => Math.round(row.getBoundingClientRect().top + scrollY);
  let places = new Map();
  document.addEventListener("htmx:ws:before:message:incoming", () => (places = new Map(decisions().map((row) => [row, placeOf(row)]))));
  document.addEventListener("htmx:ws:after:message:incoming", () => {
    for (const row of decisions().filter((each) => places.get(each) !== placeOf(each))) {
      row.animate({ opacity: [0.4, 1], pointerEvents: ["none", "none"] }, 500);
    }
    markPassages();
  });

  // The selected text, with the block in which it begins.
  function selected() {
    const selection = getSelection();
    if (selection.isCollapsed || !selection.toString().trim()) return {};
    const range = selection.getRangeAt(0);
    const texts = [...document.querySelectorAll(".piece:has([data-passage]) > .markdown")].filter((text) => range.intersectsNode(text));
    const parts = texts.map((text) => {
      const part = range.cloneRange();
      if (!text.contains(range.startContainer)) part.setStart(text, 0);
      if (!text.contains(range.endContainer)) part.setEnd(text, text.childNodes.length);
      return { piece: text.parentElement, passage: part.toString().trim() };
    }).filter(({ passage }) => passage);
    return { piece: parts[0]?.piece, passage: parts.map(({ passage }) => passage).join("\n") };
  }

  document.addEventListener("selectionchange", () => {
    const { piece } = selected();
    for (const each of document.querySelectorAll(".piece.selected")) each.classList.remove("selected");
    piece?.classList.add("selected");
  });
  // Pressing the button would otherwise end the selection.
  document.addEventListener("mousedown", (event) => event.target.matches?.("[data-passage]") && event.preventDefault());
  document.addEventListener("htmx:config:request", ({ target, detail: { ctx } }) => {
    const { piece, passage } = target.matches?.("[data-passage]") ? selected() : {};
    if (piece === target.parentElement) ctx.request.body.set("passage", passage);
  });

  function rangeOf(passage, text) {
    const start = text.textContent.indexOf(passage);
    if (start < 0) return [];
    const [range, nodes, end] = [new Range(), document.createTreeWalker(text, NodeFilter.SHOW_TEXT), start + passage.length];
    for (let node, at = 0; (node = nodes.nextNode()) && at < end; at += node.length) {
      if (at <= start) range.setStart(node, Math.min(start - at, node.length));
      range.setEnd(node, Math.min(end - at, node.length));
    }
    return [range];
  }

  // Marks the passages that have comments, without changing the page's elements, which live updates would undo.
  function markPassages() {
    const quotes = [...document.querySelectorAll(".piece q")];
    const ranges = quotes.flatMap((quote) => rangeOf(quote.textContent, quote.closest(".piece").firstElementChild));
    CSS.highlights?.set("commented", new Highlight(...ranges));
  }
  document.addEventListener("htmx:after:swap", markPassages);
})();
