// Shows a tree of thoughts: its wires, folds and zoom, and moving through it by pointer or keyboard.
// The server sends nested lists, and says which thoughts lead (.best) and which can be folded (.minor).
(() => {
  const SMALLEST_READABLE = 0.72;
  const SMALLEST = 0.2;
  const LARGEST = 1.5;
  const NARROW = 420;
  const LONGEST_CURVE = 200;
  const MARGIN = 12;

  // What the person has done with each tree. A live update replaces the markup, so it is kept here.
  const views = new Map();
  function viewOf(tree) {
    if (!views.has(tree.id)) views.set(tree.id, { unfolded: new Set(), follows: true });
    return views.get(tree.id);
  }
  const partsOf = (tree) => ({ port: tree.querySelector(".port"), canvas: tree.querySelector(".canvas") });
  const boxOf = (item) => item?.firstElementChild;
  const above = (item) => item.parentElement.closest(".tree li");
  const below = (item) => [...item.querySelectorAll(":scope > ul > li")].filter(isShown);
  const isShown = (element) => element.checkVisibility();
  const leadingBoxes = (tree) => [...tree.querySelectorAll(".best > button")];

  function around(boxes) {
    const all = boxes.map((box) => box.getBoundingClientRect());
    const [left, top] = ["left", "top"].map((side) => Math.min(...all.map((each) => each[side])));
    const [right, bottom] = ["right", "bottom"].map((side) => Math.max(...all.map((each) => each[side])));
    return new DOMRect(left, top, right - left, bottom - top);
  }

  function fold(tree, view) {
    const checkbox = tree.querySelector(".hide-cut");
    checkbox.checked = view.hidesCut ?? checkbox.defaultChecked;
    tree.classList.toggle("folded", checkbox.checked);
    for (const button of tree.querySelectorAll(".fold > button")) {
      const item = above(button.parentElement);
      item.toggleAttribute("data-unfolded", view.unfolded.has(item.id));
      button.ariaExpanded = view.unfolded.has(item.id);
    }
    // The selected thought stays in sight when the search cuts it.
    const selected = document.getElementById(document.getElementById("selected")?.dataset.for);
    tree.querySelectorAll("[data-chosen]").forEach((item) => delete item.dataset.chosen);
    tree.querySelector("[aria-current]")?.removeAttribute("aria-current");
    if (!tree.contains(selected)) return;
    boxOf(selected).ariaCurrent = "true";
    for (let item = selected; item; item = above(item)) item.dataset.chosen = "";
  }

  // The tree grows to the right if it can be read that way, and otherwise downwards, as an outline.
  function chooseLayout(tree, view) {
    const { port, canvas } = partsOf(tree);
    tree.classList.remove("outline", "tall");
    canvas.style.zoom = 1;
    const fitting = Math.min(1, (port.clientWidth - 1) / canvas.offsetWidth);
    view.isOutline = fitting < SMALLEST_READABLE || port.clientWidth < NARROW;
    view.zoom = view.isOutline ? 1 : fitting;
    // With each thought in the middle of its children, a wide tree would spread the leading path over screens.
    view.isTall = !view.isOutline && around(leadingBoxes(tree)).height * fitting > innerHeight / 2;
  }

  function drawWires(tree, view) {
    const svg = tree.querySelector(".wires");
    const origin = partsOf(tree).canvas.getBoundingClientRect();
    const place = (item) => {
      const { left, top, width, height } = boxOf(item).getBoundingClientRect();
      return new DOMRect(...[left - origin.left, top - origin.top, width, height].map((each) => each / view.zoom));
    };
    function wire(from, to, leads) {
      const [start, end] = [from.top + from.height / 2, to.top + to.height / 2];
      const middle = (from.right + to.left) / 2;
      if (view.isOutline) return `M${from.left + 10} ${from.bottom}${leads ? `V${to.top}` : `V${end - 6}q0 6 6 6H${to.left}`}`;
      if (Math.abs(end - start) < LONGEST_CURVE) return `M${from.right} ${start}C${middle} ${start} ${middle} ${end} ${to.left} ${end}`;
      // Many long curves would smear, so far children share one upright line.
      const bend = Math.sign(end - start) * 40;
      return `M${from.right} ${start}Q${middle} ${start} ${middle} ${start + bend}V${end - bend}Q${middle} ${end} ${to.left} ${end}`;
    }
    const [plain, leading] = [[], []];
    const items = [tree.querySelector("li")];
    for (const item of items) {
      for (const child of below(item).filter((each) => !(view.isOutline && each.matches(".fold")))) {
        (child.matches(".best") ? leading : plain).push(wire(place(item), place(child), child.matches(".best")));
        items.push(child);
      }
    }
    svg.firstElementChild.setAttribute("d", plain.join(""));
    svg.lastElementChild.setAttribute("d", leading.join(""));
  }

  // The frame is scrolled to the leading path. It grows until that fits, unless the person has unfolded everything.
  function showLeadingPath(tree, view) {
    const { port } = partsOf(tree);
    const boxes = leadingBoxes(tree);
    port.style.setProperty("--path", `${view.hidesCut === false ? 0 : around(boxes).height + 2 * MARGIN}px`);
    const [path, frame] = [around(boxes), port.getBoundingClientRect()];
    port.scrollTo(0, port.scrollTop + path.top - frame.top - Math.max(MARGIN, (port.clientHeight - path.height) / 2));
  }

  function draw(tree) {
    const view = viewOf(tree);
    const { port, canvas } = partsOf(tree);
    if (!isShown(tree)) return;
    fold(tree, view);
    if (view.follows) chooseLayout(tree, view);
    tree.classList.toggle("outline", view.isOutline);
    tree.classList.toggle("tall", view.isTall);
    canvas.style.zoom = view.zoom;
    if (view.follows) showLeadingPath(tree, view);
    drawWires(tree, view);
    view.scrolled = [port.scrollLeft, port.scrollTop];
    tree.querySelector("[data-view=follow]").ariaPressed = view.follows;
    makeTabStop(tree, tree.querySelector(".canvas :focus") ?? tree.querySelector("[aria-current]") ?? boxOf(tree.querySelector("li")));
  }
  const drawAll = () => document.querySelectorAll(".tree").forEach(draw);
  agentui.drawTrees = drawAll;

  // Tab passes a tree in one stop, and the arrow keys move inside it.
  function makeTabStop(tree, box) {
    tree.querySelectorAll('.canvas [tabindex="0"]').forEach((each) => (each.tabIndex = -1));
    box.tabIndex = 0;
  }

  function stopFollowing(tree) {
    viewOf(tree).follows = false;
    tree.querySelector("[data-view=follow]").ariaPressed = false;
  }

  // Draws the tree again, and keeps `anchor` where it is on the screen.
  function change(tree, anchor, edit) {
    const before = anchor.getBoundingClientRect();
    stopFollowing(tree);
    edit(viewOf(tree));
    draw(tree);
    const after = anchor.getBoundingClientRect();
    partsOf(tree).port.scrollBy(after.left - before.left, after.top - before.top);
  }

  function zoomTo(tree, zoom) {
    const anchor = tree.querySelector("[aria-current]") ?? leadingBoxes(tree)[0];
    change(tree, anchor, (view) => (view.zoom = Math.min(Math.max(zoom, SMALLEST), LARGEST)));
  }

  const VIEWS = {
    in: (tree) => zoomTo(tree, viewOf(tree).zoom * 1.25),
    out: (tree) => zoomTo(tree, viewOf(tree).zoom / 1.25),
    fit(tree) {
      const { port, canvas } = partsOf(tree);
      const room = parseFloat(getComputedStyle(port).maxHeight);
      // Borders and lines of text are rounded to whole pixels, so the first zoom is only near the right one.
      for (const margin of [1, 0.96]) {
        const { width, height } = canvas.getBoundingClientRect();
        const across = viewOf(tree).isOutline ? Infinity : port.clientWidth / width;
        zoomTo(tree, Math.min(1, viewOf(tree).zoom * margin * Math.min(across, room / height)));
      }
    },
    follow(tree) {
      Object.assign(viewOf(tree), { follows: true, unfolded: new Set() });
      draw(tree);
    },
  };

  document.addEventListener("click", ({ target }) => {
    const tree = target.closest(".tree");
    if (!tree) return;
    const folder = target.closest(".fold");
    if (target.dataset.view) VIEWS[target.dataset.view](tree);
    else if (target.matches(".hide-cut")) {
      viewOf(tree).hidesCut = target.checked;
      draw(tree);
    } else if (folder) {
      const { id } = above(folder);
      change(tree, boxOf(folder), ({ unfolded }) => unfolded.delete(id) || unfolded.add(id));
    }
  });

  function neighbour(tree, item, by) {
    const depth = (each) => boxOf(each).dataset.depth;
    const row = [...tree.querySelectorAll("li")].filter((each) => (viewOf(tree).isOutline || depth(each) === depth(item)) && isShown(each));
    const tops = new Map(row.map((each) => [each, boxOf(each).getBoundingClientRect().top]));
    row.sort((one, other) => tops.get(one) - tops.get(other));
    return row[row.indexOf(item) + by];
  }
  const MOVES = {
    ArrowLeft: (tree, item) => above(item),
    ArrowRight: (tree, item) => below(item).find((each) => each.matches(".best")) ?? below(item)[0],
    ArrowUp: (tree, item) => neighbour(tree, item, -1),
    ArrowDown: (tree, item) => neighbour(tree, item, 1),
    Home: (tree) => tree.querySelector("li"),
    End: (tree) => leadingBoxes(tree).at(-1).parentElement,
  };
  const ZOOMS = { "+": VIEWS.in, "=": VIEWS.in, "-": VIEWS.out, 0: VIEWS.fit };

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    const tree = target.closest(".canvas")?.closest(".tree");
    if (!tree || event.ctrlKey || event.metaKey || event.altKey || !(key in MOVES || key in ZOOMS)) return;
    event.preventDefault();
    if (key in ZOOMS) return ZOOMS[key](tree);
    const box = boxOf(MOVES[key](tree, target.parentElement));
    if (!box) return;
    stopFollowing(tree);
    makeTabStop(tree, box);
    box.focus();
  });

  // A scroll that `draw` did not make is the person's.
  document.addEventListener("scroll", ({ target: port }) => {
    if (!port.matches?.(".tree .port")) return;
    const tree = port.closest(".tree");
    const [left, top] = viewOf(tree).scrolled ?? [0, 0];
    if (Math.abs(port.scrollLeft - left) + Math.abs(port.scrollTop - top) > 2) stopFollowing(tree);
  }, { capture: true });

  document.addEventListener("pointermove", ({ target, buttons, pointerType, movementX, movementY }) => {
    if (buttons === 1 && pointerType === "mouse" && target.matches(".tree :is(.canvas, ul, li)")) target.closest(".port").scrollBy(-movementX, -movementY);
  });

  // A live update must not undo the layout, even for a moment, or the frame would lose its place.
  const SET_HERE = { style: ".port, .canvas", class: ".tree", tabindex: ".canvas *", "data-unfolded": "li", "data-chosen": "li" };
  htmx.registerExtension("tree", {
    htmx_before_morph_attr: (element, { attrName }) => !(attrName in SET_HERE && element.matches(SET_HERE[attrName])),
  });
  document.addEventListener("DOMContentLoaded", drawAll);
  document.addEventListener("htmx:ws:after:message:incoming", drawAll);
  document.addEventListener("toggle", ({ target }) => target.querySelectorAll(".tree").forEach(draw), { capture: true });
  addEventListener("resize", drawAll);
})();
