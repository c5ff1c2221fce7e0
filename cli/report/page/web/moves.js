// What the compiler did to save memory and why, and what the ranks exchange.

const MOVE_KINDS = {
  stream: ["Streamed", "These are made and used tile by tile, or segment by segment, so they are " +
    "never whole. That is done to large values in any plan, and to more under a budget."],
  recompute: ["Recomputed", "These are made again for their later uses, which was cheap for the " +
    "memory that keeping them would take."],
  offload: ["Offloaded", "These lie outside the total while no step needs them, " +
    "and are fetched when one does."],
};

function reasonText() {
  const { stops, budget_bytes: budget, summary } = plan;
  if (budget === null) {
    return "No budget was given, so the compiler did only what should cost little or no time.";
  }
  const first = bytesText(stops[0].total_bytes);
  if (stops[0].total_bytes <= budget) {
    return `The first plan takes ${first} and fits, so the budget costs no time.`;
  }
  return `The first plan takes ${first}, and the budget is ${bytesText(budget)}. The compiler ` +
    "gave time for memory, each time in the way that saves most for its cost, until " +
    (summary.fits ? "the plan fitted." : "nothing more could be saved.");
}

function stopsTable() {
  const [first] = plan.stops;
  const shareBar = (stop) => html("div.parts", {
    style: `margin: 0; width: ${(100 * stop.total_bytes) / first.total_bytes}%; ` +
      `background: ${stop.total_bytes <= plan.budget_bytes ? hue(2) : hue(9)}`,
  });
  return table([
    ["after", (stop) => stop.after ?? "the first plan", "word"],
    ["total", (stop) => bytesText(stop.total_bytes), "amount"],
    ["bytes", (stop) => faint(stop.total_bytes), "amount"],
    ["", shareBar],
    ["estimated time", (stop) => secondsText(stop.estimated_seconds), "amount"],
  ], plan.stops, 30);
}

function namedLines(names) {
  const lines = names.map((name) => placeNamed.get(name)).filter(Boolean).map(sourceLine);
  return lines.length <= 2 ? lines
    : html("details", {}, html("summary.source.faint", {}, countText(lines.length, "line")), lines);
}

function movesCard(kind) {
  const moves = plan.summary.moves.filter((move) => move.kind === kind);
  const [title, reason] = MOVE_KINDS[kind];
  return moves.length > 0 && card(title, html("p.faint", {}, reason), table([
    ["saves", (move) => bytesText(move.saved_bytes), "amount"],
    ["adds", (move) => secondsText(move.added_seconds), "amount"],
    ["entry", (move) => move.entry ?? "all", "word"],
    ["what", (move) => [html("code", {}, move.what), namedLines(move.places)]],
  ], moves));
}

class MovesView {
  constructor() {
    const remark = plan.summary.moves.length > 0
      ? "Each move's figures are estimates for that move alone, so they do not add up."
      : "Nothing was streamed, recomputed or offloaded.";
    this.element = html("div.stack", {},
      card("Why", html("p", {}, reasonText(), " ", remark), plan.stops.length > 1 && stopsTable()),
      Object.keys(MOVE_KINDS).map(movesCard));
  }
}

class ExchangesView {
  constructor() {
    this.element = card("Exchanged among the ranks in a call", table([
      SIZE_COLUMN,
      ["entry", (exchange) => exchange.entry, "word"],
      ["what", (exchange) => [html("code", {}, exchange.what), namedLines([exchange.place])]],
    ], plan.summary.exchanges, 30));
  }
}
