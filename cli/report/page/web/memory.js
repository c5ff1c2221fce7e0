// The chart of a space, the buffer that was chosen, and the largest holders.

const SPACE_NAMES = { arena: "arena", thread: "a thread's scratch", spill: "offloaded values" };

function lifetimeText(buffer) {
  if (!buffer.routine) return "as long as the program runs";
  if (buffer.role === "input" || buffer.role === "output") return "the whole call";
  if (buffer.first === 0) return "never used";
  const { first, last, routine } = buffer;
  const steps = first === last ? `step ${first}` : `steps ${first} to ${last}`;
  return `${steps} of ${routine.steps.length}, in ${routine.label}`;
}

function bufferDetails(buffer) {
  const space = SPACE_NAMES[buffer.role];
  const isOutside = buffer.is_offloaded && !space;
  return [
    html("h2", {}, space && swatch(buffer.colour), buffer.name),
    facts([
      ["shape", html("code", {}, buffer.type)],
      buffer.file_name && ["in the file", html("code", {}, buffer.file_name)],
      ["size", bytesText(buffer.bytes), buffer.bytes >= 1024 && faint(` ${buffer.bytes} bytes`)],
      ["space", space ?? buffer.role, isOutside && ", offloaded"],
      space && ["offset", buffer.offset],
      ["lifetime", lifetimeText(buffer)],
    ]),
    sourceSection(placeOf(buffer)),
    shortList("Written by", buffer.writers, stepLink),
    shortList("Read by", buffer.readers, stepLink),
  ];
}

const SIZE_COLUMN = ["size", ({ bytes }) => bytesText(bytes), "amount"];

function bufferTable(buffers, hasColours) {
  return table([
    SIZE_COLUMN,
    ["buffer", (buffer) => [hasColours && swatch(buffer.colour), bufferLink(buffer),
      buffer.file_name && faint(` from ${buffer.file_name}`),
      buffer.is_offloaded && faint(" offloaded")]],
    ["source", (buffer) => faint(briefPlace(placeOf(buffer))), "word"],
  ], buffers);
}

function holdersCard() {
  return card("Lines that hold the total", table([
    SIZE_COLUMN,
    ["line, and its largest buffer", (holder) => [
      holder.place >= 0 && sourceLine(placeOf(holder)), bufferLink(plan.buffers[holder.largest]),
      holder.count > 1 && faint(` and ${holder.count - 1} more`)]],
  ], plan.holders, 6));
}

function weightsCard() {
  const buffers = plan.buffers.filter((buffer) => !buffer.routine).sort(bySize);
  return buffers.length > 0 && card("Weights and state", bufferTable(buffers, false));
}

class MemoryView {
  constructor() {
    this.chart = new Chart((buffer) => this.choose(buffer));
    this.controls = html("div.bar");
    this.caption = html("p.faint");
    this.details = html("aside.card", { id: "buffer", "aria-live": "polite" });
    this.peak = html("section.card", { id: "peak" });
    this.element = html("div.stack", {},
      html("div.split", {},
        html("section.card", {}, this.controls, this.chart.element, this.caption), this.details),
      html("div.columns", {}, this.peak, holdersCard(), weightsCard()));
  }

  start() {
    const space = extentOf(fullestRoutine("arena"), "arena") > 0 ? "arena" : "thread";
    this.show(fullestRoutine(space), space);
  }

  // A routine that has nothing in the wanted space shows one that it does use.
  show(routine, wanted) {
    const spaces = Object.keys(routine.spaces);
    const space = spaces.includes(wanted) ? wanted : spaces[0];
    Object.assign(this, { routine, space });
    refill(this.controls,
      routineChoices(routine, (other) => this.show(other, space)),
      space && choices("Space", spaces.map((name) => [name, SPACE_NAMES[name]]), space,
        (other) => this.show(routine, other)),
      space && html("span.faint.last", {},
        `${bytesText(extentOf(routine, space))}, ${countText(routine.steps.length, "step")}`));
    refill(this.caption, space
      ? "A colour is a source line. The thin line sums what is live. " +
        "Drag to zoom in, and double-click to zoom out."
      : `${routine.label} stores nothing between its inputs and its outputs.`);
    this.chart.show(routine, space);
    const peak = routine.spaces[space]?.peak;
    const live = this.chart.buffers.filter(({ first, last }) => first <= peak && peak <= last);
    this.peak.hidden = live.length === 0;
    refill(this.peak, html("h2", {}, "Live at the peak"), bufferTable(live, true));
    this.choose(live[0] ?? routine.buffers[0]);
  }

  choose(buffer) {
    this.chart.mark(buffer);
    refill(this.details, buffer && bufferDetails(buffer));
    this.details.scrollTop = 0;
  }

  reveal(buffer) {
    if (SPACE_NAMES[buffer.role] && !this.chart.shows(buffer)) {
      this.show(buffer.routine, buffer.role);
    }
    this.choose(buffer);
    this.details.scrollIntoView({ block: "nearest" });
  }
}
