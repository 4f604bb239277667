// Edits a scheduling problem as tables. They write through to the form's JSON, which stays what is saved.
(() => {
  const make = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };
  // A name that holds a comma stands in quotes, as in a spreadsheet.
  const split = (text, separator) =>
    text.match(new RegExp(`(?<=^|${separator}) *("(?:[^"]|"")*"|[^${separator}]*)`, "g"))
      .map((part) => part.trim().replace(/^"(.*)"$/, (_, inner) => inner.replaceAll('""', '"')));
  const list = (text) => split(text, ",").filter(Boolean);
  const joined = (names) => names?.map((name) => (/[,"]|^\s|\s$/.test(name) ? `"${name.replaceAll('"', '""')}"` : name)).join(", ");
  // What is no number is kept as typed, so that the check can point at it.
  const number = (text) => (/^\d+$/.test(text) ? Number(text) : text);
  const slots = (problem, kind) =>
    Object.entries(problem[kind] ?? {}).flatMap(([person, times]) =>
      times.length ? times.map((slot) => [person, slot.day, slot.start, slot.end]) : [[person]],
    );
  const bySlot = (kind) => (rows, problem) => {
    const people = new Map(rows.map(([person]) => [person, []]));
    for (const [person, day, start, end] of rows) if (day || start || end) people.get(person).push({ day, start, end });
    problem[kind] = Object.fromEntries(people);
  };

  const TABLES = [
    {
      title: "When", columns: ["Days", "From", "To", "Starts every (minutes)"], fixed: true,
      read: (p) => [[joined(p.days), p.hours?.[0] ?? "09:00", p.hours?.[1] ?? "17:00", p.step_minutes ?? 30]],
      write([[days, from, to, step] = ["", "", "", ""]], p) {
        Object.assign(p, { days: list(days), hours: from || to ? [from, to] : undefined, step_minutes: step ? number(step) : undefined });
      },
    },
    {
      title: "Meetings", columns: ["Name", "People", "Minutes", "After"],
      read: (p) => (p.meetings ?? []).map((m) => [m.name, joined(m.people), m.minutes, joined(m.after)]),
      write(rows, p) {
        p.meetings = rows.map(([name, people, minutes, after]) => ({ name, people: list(people), minutes: number(minutes), after: list(after) }));
      },
    },
    { title: "Busy", columns: ["Person", "Day", "Start", "End"], read: (p) => slots(p, "busy"), write: bySlot("busy") },
    { title: "Free only at", columns: ["Person", "Day", "Start", "End"], read: (p) => slots(p, "free"), write: bySlot("free") },
  ];

  function table(shape, problem, json) {
    const body = make("tbody");
    const cells = (row) => [...row.querySelectorAll("input")];
    const addRow = (values = []) => {
      const inputs = shape.columns.map((name, index) => make("input", { defaultValue: values[index] ?? "", ariaLabel: `${shape.title}: ${name}` }));
      return body.appendChild(make("tr", {}, ...inputs.map((input) => make("td", {}, input))));
    };
    function save() {
      const rows = [...body.rows].map((row) => cells(row).map((input) => input.value.trim()));
      if (!shape.fixed && rows.at(-1).some(Boolean)) addRow();
      const current = JSON.parse(json.value);
      shape.write(rows.filter((row) => row.some(Boolean)), current);
      json.value = JSON.stringify(current, null, 2);
    }
    shape.read(problem).forEach((values) => addRow(values));
    if (!shape.fixed) addRow();
    body.addEventListener("input", save);
    body.addEventListener("paste", (event) => {
      const lines = event.clipboardData.getData("text").split(/\r\n|\r|\n/).filter((line) => line.trim());
      if (shape.fixed || (lines.length < 2 && !lines[0]?.includes("\t"))) return;
      event.preventDefault();
      const separator = ["\t", ";", ","].find((each) => lines[0].includes(each)) ?? "\t";
      const rows = lines.map((line) => split(line, separator));
      const first = cells(event.target.closest("tr")).indexOf(event.target);
      let row = event.target.closest("tr");
      for (const values of rows.filter((each) => each[0].trim().toLowerCase() !== shape.columns[first].toLowerCase())) {
        cells(row).slice(first).forEach((input, index) => (input.value = values[index]?.trim() ?? input.value));
        row = row.nextElementSibling ?? addRow();
      }
      body.dispatchEvent(new Event("input", { bubbles: true }));
    });
    const head = make("thead", {}, make("tr", {}, ...shape.columns.map((name) => make("th", {}, name))));
    return make("table", {}, make("caption", {}, shape.title), head, body);
  }

  document.addEventListener("htmx:after:swap", () => {
    for (const json of document.querySelectorAll('.editor textarea[name="arg.problem"]:not([data-tabled])')) {
      json.dataset.tabled = "";
      try {
        const problem = JSON.parse(json.value);
        if (problem.kind !== "schedule") continue;
        const hint = make("small", {}, "Paste rows from a spreadsheet into any cell. Empty a row to remove it.");
        json.before(make("div", { className: "schedule" }, ...TABLES.map((shape) => table(shape, problem, json)), hint));
        json.hidden = true;
      } catch {
        // A problem that fits no table is edited as the JSON that it is.
      }
    }
  });
})();
