// Edits a scheduling problem as tables. They update the form's JSON, which is what gets saved.
(() => {
  const make = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };

  // Rows of cells, in the quoting of spreadsheets: a quoted cell may hold the separator, a line end or a doubled quote.
  function parse(text, separator) {
    const cell = new RegExp(`(?: *"((?:[^"]|"")*)" *|([^${separator}\n]*))(${separator}|\n|$)`, "g");
    const rows = [[]];
    for (const [, quoted, plain, end] of text.matchAll(cell)) {
      rows.at(-1).push((quoted?.replaceAll('""', '"') ?? plain).trim());
      if (!end) break;
      if (end === "\n") rows.push([]);
    }
    return rows;
  }
  // Where semicolons separate the names, a comma is part of one, as in `Lee, Jo; Kim, Sam`.
  const list = (text) => parse(text, text.replace(/"[^"]*"/g, "").includes(";") ? ";" : ",").flat().filter(Boolean);
  const quoted = (name) => (/[,;"]|^\s|\s$/.test(name) ? `"${name.replaceAll('"', '""')}"` : name);
  const joined = (names) => names?.map(quoted).join(", ");
  // Text that is not a duration is kept as typed, so that the check can point at it.
  function minutes(typed) {
    const text = typed.normalize("NFKC");
    const [, whole] = text.match(/^(\d+)(?:[.,]0{1,2})?\s*(?:m|mins?|minutes?)?$/i) ?? [];
    const [, hours, rest = 0] = text.match(/^(\d):([0-5]\d)(?::00)?$/) ?? text.match(/^(\d(?:\.\d+)?)\s*(?:h|hrs?|hours?)$/i) ?? [];
    return whole ? Number(whole) : hours ? hours * 60 + Number(rest) : typed;
  }
  const slots = (problem, kind) =>
    Object.entries(problem[kind] ?? {}).flatMap(([person, times]) =>
      times.length ? times.map((slot) => [person, slot.day, slot.start, slot.end]) : [[person]],
    );
  const bySlot = (kind) => (rows, problem) => {
    const people = new Map(rows.map(([person]) => [person, []]));
    for (const [person, day, start, end] of rows) if (day || start || end) people.get(person).push({ day, start, end });
    problem[kind] = Object.fromEntries(people);
  };

  // `heading` matches what a pasted header row may call the column, and `value` what only such a column holds.
  const TIME = /^\d{1,2}(:\d\d|\s*[ap]\.?m)/i;
  const START = { heading: /^(start|starts|start time|from|begin)$/, value: TIME };
  const END = { heading: /^(end|ends|end time|to|until|finish)$/, value: TIME };
  const CALENDAR = [
    { name: "Person", heading: /^(person|people|name|who|attendee|participant|employee|team)$/, fillsDown: true },
    { name: "Day", heading: /^(day|date|weekday)$/, fillsDown: true },
    { name: "Start", ...START },
    { name: "End", ...END },
  ];
  const TABLES = [
    {
      title: "When", fixed: true,
      columns: [
        { name: "Days", heading: /^(days?|dates?)$/, isList: true },
        { name: "From", ...START },
        { name: "To", ...END },
        { name: "Starts every (minutes)", heading: /^starts every( minutes)?$/, isOptional: true },
      ],
      read: (p) => [[joined(p.days), p.hours?.[0] ?? "09:00", p.hours?.[1] ?? "17:00", p.step_minutes ?? 30]],
      write([[days, from, to, step] = ["", "", "", ""]], p) {
        Object.assign(p, { days: list(days), hours: from || to ? [from, to] : undefined, step_minutes: step ? minutes(step) : undefined });
      },
    },
    {
      title: "Meetings",
      columns: [
        { name: "Name", heading: /^(name|meeting|meeting name|title|subject)$/ },
        { name: "People", heading: /^(people|who|attendees|participants)$/, isList: true },
        { name: "Minutes", heading: /^((duration|length)( mins?| minutes)?|mins?|minutes)$/, value: /^\d{1,3}\b/ },
        { name: "After", heading: /^(after|depends on|follows)$/, isList: true, isOptional: true },
      ],
      read: (p) => (p.meetings ?? []).map((m) => [m.name, joined(m.people), m.minutes, joined(m.after)]),
      write(rows, p) {
        p.meetings = rows.map(([name, people, length, after]) => ({ name, people: list(people), minutes: minutes(length), after: list(after) }));
      },
    },
    { title: "Busy", columns: CALENDAR, read: (p) => slots(p, "busy"), write: bySlot("busy") },
    { title: "Free only at", columns: CALENDAR, read: (p) => slots(p, "free"), write: bySlot("free") },
  ];

  const headed = (cell, columns) => columns.findIndex(({ heading }) => heading.test(cell.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " ").trim()));
  const isHeader = (row, columns) =>
    row.filter((cell) => headed(cell, columns) >= 0).length > 1 && !row.some((cell) => /^\d/.test(cell));

  // A spreadsheet separates cells by tabs. Commas and semicolons do so only if that gives rows of this table,
  // because one copied column can hold them too.
  function cellsOf(text, columns, first) {
    const isRow = (row) =>
      isHeader(row, columns) ||
      (row.length > 1 && columns.some(({ value }, index) => index > first && row.slice(index - first).some((cell) => value?.test(cell))));
    const byTabs = parse(text, "\t");
    if (byTabs.some((row) => row.length > 1)) return byTabs;
    const fitting = [";", ",", "\\|"].map((separator) => parse(text, separator));
    const score = (rows) => rows.filter(isRow).length;
    return fitting.reduce((best, rows) => (score(rows) > score(best) ? rows : best), byTabs);
  }

  // What a paste at the column `first` means: for each row, its values by column, and what to tell the person.
  // Without `rows`, nothing may be pasted.
  function interpret(pasted, columns, first) {
    const width = pasted.reduce((most, row) => Math.max(most, row.length), 0);
    // In a single column an empty line is an empty cell, which keeps the cells below it in their rows.
    let rows = pasted.filter((row) => width === 1 || row.length > 1 || row[0]);
    let targets = Array.from({ length: width }, (_, index) => (first + index < columns.length ? first + index : -1));
    const notes = [];
    const at = width > 1 ? rows.findIndex((row) => isHeader(row, columns)) : headed(rows[0][0], columns) === first ? 0 : -1;
    const isUsed = (index) => rows.some((row) => row[index]);
    if (at >= 0 && rows.slice(0, at).every((row) => row.filter(Boolean).length < 2)) {
      const header = rows[at];
      const above = rows.slice(0, at + 1).flat().filter(Boolean);
      rows = rows.slice(at + 1).filter((row) => width === 1 || !isHeader(row, columns));
      targets = targets.map((_, index) => headed(header[index] ?? "", columns));
      const unknown = targets.flatMap((target, index) => (target < 0 && isUsed(index) ? [index] : []));
      const names = unknown.map((index) => (header[index] ? `“${header[index]}”` : `column ${index + 1}`)).join(", ");
      const isIncomplete = columns.some((column, index) => !column.isOptional && !targets.includes(index));
      const isRepeated = targets.some((target, index) => target >= 0 && targets.indexOf(target) < index);
      if (isRepeated || (unknown.length && isIncomplete) || unknown.some((index) => index >= header.length)) {
        const wanted = columns.map((column) => column.name).join(", ");
        return { note: `Nothing was pasted, because it is not clear where ${names || "each column"} belongs. Name the columns ${wanted}.` };
      }
      notes.push(`Read as the header: ${above.join(", ")}.`, ...(names ? [`Left out: ${names}.`] : []));
    } else if (targets.some((target, index) => target < 0 && isUsed(index))) {
      const room = columns.slice(first).map((column) => column.name).join(", ");
      return { note: `Nothing was pasted, because the rows have ${width} cells, and from here on there is room only for ${room}.` };
    }
    const inColumn = (row, column, index) =>
      targets.includes(index) ? (row[targets.indexOf(index)] ?? "").replace(/\s*\n\s*/g, column.isList ? "; " : " ") : undefined;
    return { rows: rows.map((row) => columns.map((column, index) => inColumn(row, column, index))), note: notes.join(" ") };
  }

  // A name or a day that is given only on the first of its rows, as merged cells are, holds for the rows below.
  function fillDown(rows, columns) {
    let above;
    for (const row of rows.filter((each) => each.some((input) => input.value))) {
      const hasTimes = row.some((input, index) => input.value && !columns[index].fillsDown);
      for (let index = 0; above && hasTimes && columns[index].fillsDown; index++) {
        row[index].value ||= above[index].value;
        if (row[index].value !== above[index].value) break; // another person does not take over the day
      }
      above = row;
    }
  }

  function table(shape, problem, json) {
    const body = make("tbody");
    const note = make("p", { role: "status", hidden: true });
    const cells = (row) => [...row.querySelectorAll("input")];
    const addRow = (values = []) => {
      const inputs = shape.columns.map(({ name }, index) => make("input", { defaultValue: values[index] ?? "", ariaLabel: `${shape.title}: ${name}` }));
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
      const text = event.clipboardData.getData("text").replace(/^\ufeff/, "").replace(/\r\n?/g, "\n").replace(/\n$/, "");
      let row = event.target.closest("tr");
      const first = cells(row).indexOf(event.target);
      let pasted = cellsOf(text, shape.columns, first);
      if (pasted.length === 1 && pasted[0].length === 1) return;
      event.preventDefault();
      // The days can be copied from a row or a column, and all go in one cell.
      if (shape.fixed && first === 0 && !pasted.flat().some((cell) => TIME.test(cell))) {
        pasted = [[joined(pasted.flat().filter((cell) => cell && headed(cell, shape.columns) < 0))]];
      }
      let meant = interpret(pasted, shape.columns, first);
      if (shape.fixed && meant.rows?.length > 1) meant = { note: "Nothing was pasted, because all days share one row. Paste only that row." };
      Object.assign(note, { textContent: meant.note, hidden: !meant.note, className: meant.rows ? "quiet small" : "note red" });
      if (!meant.rows) return;
      const filled = meant.rows.map((values, number) => {
        if (number) row = row.nextElementSibling ?? addRow();
        cells(row).forEach((input, index) => (input.value = values[index] ?? input.value));
        return cells(row);
      });
      fillDown(filled, shape.columns);
      body.dispatchEvent(new Event("input", { bubbles: true }));
    });
    const head = make("thead", {}, make("tr", {}, ...shape.columns.map(({ name }) => make("th", {}, name))));
    return make("div", {}, make("table", {}, make("caption", {}, shape.title), head, body), note);
  }

  document.addEventListener("htmx:after:swap", () => {
    for (const json of document.querySelectorAll('.editor textarea[name="arg.problem"]:not([data-tabled])')) {
      json.dataset.tabled = "";
      try {
        const problem = JSON.parse(json.value);
        if (problem.kind !== "schedule") continue;
        const hint = make("small", {}, "Paste rows or a column from a spreadsheet into any cell, with or without the header. Empty a row to remove it.");
        json.before(make("div", { className: "schedule" }, ...TABLES.map((shape) => table(shape, problem, json)), hint));
        json.hidden = true;
      } catch {
        // A problem that fits no table is edited as the JSON that it is.
      }
    }
  });
})();
