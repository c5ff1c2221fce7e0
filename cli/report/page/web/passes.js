// The IR after each pass, whole or as its differences from the one before.

const hasChanged = (pass) => pass.text !== null;
const startsEntry = (row) => row.kind !== "removed" && row.text?.startsWith("entry ");

// Long runs of unchanged lines become a row that holds them. The heads of entries stay in view.
function foldUnchanged(rows) {
  const context = 3;
  const isLandmark = (row) => row.kind !== "same" || startsEntry(row);
  const folded = [];
  for (let start = 0, end = 0; start < rows.length; start = ++end) {
    while (end < rows.length && !isLandmark(rows[end])) end++;
    const run = rows.slice(start, end);
    if (run.length > 2 * context + 1) {
      const fold = { kind: "fold", rows: run.slice(context, -context) };
      folded.push(...run.slice(0, context), fold, ...run.slice(-context));
    } else {
      folded.push(...run);
    }
    if (end < rows.length) folded.push(rows[end]);
  }
  return folded;
}

async function linesOf(pass) {
  return (await unpack(pass.text)).trimEnd().split("\n");
}

// The pass that last changed the IR, unless that was the graph and this is the program.
function passBefore(pass) {
  const before = plan.passes.slice(0, plan.passes.indexOf(pass)).findLast(hasChanged);
  return before?.is_lowered === pass.is_lowered ? before : null;
}

async function rowsOf(pass, before) {
  const lines = await linesOf(pass);
  return before ? difference(await linesOf(before), lines)
    : lines.map((text, at) => ({ kind: "same", text, number: at + 1 }));
}

function changesText(rows, before) {
  const count = (kind) => rows.filter((row) => row.kind === kind).length;
  return before
    ? [html("span.good", {}, `+${count("added")}`), " ",
      html("span.bad", {}, `−${count("removed")}`),
      faint(` since ${before.name}, apart from renumbering`)]
    : faint(countText(rows.length, "line"));
}

class PassesView {
  constructor() {
    this.list = new Scroller("lines", 18, (row) => this.row(row));
    this.filter = html("input", {
      type: "search", placeholder: "Filter", "aria-label": "Filter", oninput: () => this.fill(),
    });
    this.passes = html("section.card", { id: "pass-list" });
    this.heading = html("h2");
    this.controls = html("span.bar", { id: "changes", style: "margin: 0" });
    this.rows = [];
    this.element = html("div.split.led", {}, this.passes,
      html("section.card", {}, this.heading,
        html("div.bar", {}, this.controls, html("span.last", {}, this.filter)), this.list.element));
  }

  start() {
    this.show(plan.passes.filter(hasChanged).find(passBefore) ?? plan.passes[0], true);
  }

  async show(pass, wantsDifferences) {
    const request = (this.request = {});
    const before = passBefore(pass);
    refill(this.passes, plan.passes.map((other) => this.button(other, pass, wantsDifferences)));
    refill(this.heading, pass.name, faint(`: ${pass.description}`));
    this.element.setAttribute("aria-busy", true);
    const compared = wantsDifferences ? before : null;
    const rows = await rowsOf(pass, compared);
    if (request !== this.request) return;
    Object.assign(this, { rows, folds: compared !== null });
    refill(this.controls,
      before && choices("View", [[true, "differences"], [false, "whole"]], wantsDifferences,
        (other) => this.show(pass, other)),
      html("span", {}, changesText(rows, compared)));
    this.fill();
    this.element.setAttribute("aria-busy", false);
  }

  button(pass, current, wantsDifferences) {
    const attributes = pass.text === null ? { disabled: "" }
      : { "aria-pressed": pass === current, onclick: () => this.show(pass, wantsDifferences) };
    return html("button.pass", { ...attributes, title: pass.description, "data-pass": pass.name },
      pass.name, pass.text === null && html("small", {}, "no change"));
  }

  // A long dump opens at its first entry, past the declarations and the first values of weights.
  fill() {
    const wanted = this.filter.value.toLowerCase();
    const rows = wanted ? this.rows.filter(({ text }) => text.toLowerCase().includes(wanted))
      : this.folds ? foldUnchanged(this.rows) : this.rows;
    this.list.show(rows, rows.length > 100 ? Math.max(rows.findIndex(startsEntry), 0) : 0);
  }

  row(row) {
    const sign = { added: "+", removed: "−" }[row.kind] ?? " ";
    const margin = { "data-margin": `${String(row.number ?? "").padStart(6)} ${sign} ` };
    if (row.kind !== "fold") return html(`div.line.${row.kind}`, margin, highlight(row.text, "# "));
    const onclick = () =>
      this.list.show(this.list.items.flatMap((item) => (item === row ? row.rows : item)));
    return html("button.line.fold", { ...margin, onclick },
      countText(row.rows.length, "unchanged line"));
  }
}
