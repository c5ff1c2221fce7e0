// The head of the page: the total, its parts, and whether it fits.

function verdict() {
  const { fits, total_bytes: total } = plan.summary;
  if (plan.budget_bytes === null) return faint("in all, at its bounds");
  return fits
    ? html("span.good", {}, `fits the budget of ${bytesText(plan.budget_bytes)}`)
    : html("span.bad", {}, `${bytesText(total - plan.budget_bytes)} over the budget: ` +
        `the smallest that can be met is ${total} bytes`);
}

function showSummary() {
  const summary = plan.summary;
  const parts = [
    ["weights", summary.weight_bytes, hue(9)],
    ["state", summary.state_bytes, hue(3)],
    ["inputs and outputs", summary.port_bytes, hue(2)],
    ["tokenizer and text", summary.text_bytes, hue(5)],
    ["arena", summary.arena_bytes, hue(0)],
    [`scratch of ${countText(summary.max_threads, "thread")}`,
      summary.thread_bytes * summary.max_threads, hue(1)],
  ].filter(([, bytes]) => bytes > 0);
  const figure = (label, text, title) => html("span", { title }, faint(label, " "), text);
  const name = plan.model.replace(/^.*\//, "");
  document.title = `${name}: memory plan`;
  refill(document.getElementById("summary"),
    html("div.bar", {},
      html("h1", { title: `${plan.model}, planned by snug ${plan.version}` }, name),
      faint(summary.target === "cuda" ? "cuda" : summary.cpu),
      html("code.faint", {}, plan.options),
      html("b.last", { id: "total", title: `${summary.total_bytes} bytes` },
        bytesText(summary.total_bytes)),
      verdict()),
    html("div.parts", {}, parts.map(([label, bytes, colour]) =>
      html("span", { title: label, style: `flex: ${bytes}; background: ${colour}` }))),
    html("div.bar", {},
      parts.map(([label, bytes, colour]) =>
        figure([swatch(colour), label], bytesText(bytes), `${bytes} bytes`)),
      html("span.last"),
      summary.offloaded_bytes > 0 &&
        figure("offloaded", bytesText(summary.offloaded_bytes), "Outside the total"),
      figure("naive", bytesText(summary.naive_bytes), "A buffer for each operation of the source"),
      figure("estimated time", secondsText(summary.estimated_seconds),
        "For a call of the slowest entry")));
}
