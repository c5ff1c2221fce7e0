// One space of one routine, as time against offset. Step n lies between the times n - 1 and n.

const CHART = { left: 66, right: 8, top: 22, height: 340, axis: 20, loopRow: 6, times: 48 };

// The multiples of a round step that lie in a range, about `count` of them.
function ticks(low, high, count, roundSteps) {
  const step = roundSteps.find((round) => round >= (high - low) / count) ?? high - low;
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, at) => (first + at) * step);
}

const ROUND_BYTES = Array.from({ length: 63 }, (_, power) => 2 ** power);
const ROUND_COUNTS =
  [0, 1, 2, 3, 4, 5, 6, 7].flatMap((power) => [1, 2, 5].map((n) => n * 10 ** power));

class Chart {
  constructor(choose) {
    this.element = svg("svg", {
      id: "chart", role: "img", "aria-label": "Buffers, by their steps and offsets",
      onmousedown: (event) => this.startBrush(event),
      onclick: ({ target }) => target.dataset.buffer && choose(plan.buffers[target.dataset.buffer]),
      ondblclick: () => this.zoom(this.whole),
    });
    this.outline = svg("rect", { class: "outline" });
    new ResizeObserver(() => this.element.clientWidth !== this.width && this.draw())
      .observe(this.element);
  }

  show(routine, space) {
    this.routine = routine;
    this.occupancy = routine.spaces[space];
    this.buffers = routine.buffers
      .filter((buffer) => buffer.role === space && buffer.first > 0 && buffer.bytes > 0)
      .sort(bySize);
    this.whole = { from: 0, to: routine.steps.length, low: 0, high: extentOf(routine, space) };
    this.zoom(this.whole);
  }

  zoom(view) {
    this.view = view;
    this.draw();
  }

  mark(buffer) {
    this.marked = buffer;
    furnish(this.outline, this.shows(buffer) ? this.boxOf(buffer) : { width: 0, height: 0 }, []);
  }

  shows(buffer) {
    return this.buffers.includes(buffer) && this.boxOf(buffer) !== null;
  }

  // Positions outside the view are moved to its edge.
  x(time) {
    const share = (time - this.view.from) / (this.view.to - this.view.from);
    return CHART.left + Math.min(Math.max(share, 0), 1) * (this.width - CHART.left - CHART.right);
  }

  y(offset) {
    const share = (offset - this.view.low) / (this.view.high - this.view.low);
    return CHART.top + (1 - Math.min(Math.max(share, 0), 1)) * CHART.height;
  }

  // Null if the steps are out of view. Neighbours keep a gap where there is room for one.
  spanOf(first, last) {
    const x = this.x(first - 1);
    const width = this.x(last) - x;
    return width > 0 ? { x, width: width > 4 ? width - 1 : Math.max(width, 1) } : null;
  }

  boxOf(buffer) {
    const span = this.spanOf(buffer.first, buffer.last);
    const top = this.y(buffer.offset + buffer.bytes);
    const full = this.y(buffer.offset) - top;
    const height = full > 4 ? full - 1 : Math.max(full, 0.75);
    return span && full > 0 ? { ...span, y: top + full - height, height } : null;
  }

  draw() {
    this.width = this.element.clientWidth;
    if (!this.occupancy || this.width === 0) {
      refill(this.element);
      this.element.style.height = "0";
      return;
    }
    const loops = this.drawLoops(CHART.top + CHART.height + CHART.axis);
    const times = this.drawTimes(loops.bottom);
    this.element.style.height = `${times.bottom}px`;
    refill(this.element, this.drawAxes(), this.buffers.map((buffer) => this.drawBuffer(buffer)),
      this.drawLive(), this.drawPeak(), loops.shapes, times.shapes, this.outline);
    this.mark(this.marked);
  }

  drawMargin(y, text) {
    return svg("text", { x: CHART.left - 6, y, "text-anchor": "end" }, text);
  }

  drawAxes() {
    const { from, to, low, high } = this.view;
    const bottom = CHART.top + CHART.height;
    const [left, right] = [this.x(from), this.x(to)];
    const steps = ticks(from + 0.5, to + 0.5, this.width / 90, ROUND_COUNTS);
    return [
      svg("rect",
        { class: "well", x: left, y: CHART.top, width: right - left, height: CHART.height }),
      ticks(low, high, 7, ROUND_BYTES).map((offset) => [
        svg("line", { class: "grid", x1: left, x2: right, y1: this.y(offset), y2: this.y(offset) }),
        this.drawMargin(this.y(offset) + 3, bytesText(offset).replace(".0", "")),
      ]),
      this.drawMargin(bottom + 15, "step"),
      steps.map((step) =>
        svg("text", { x: this.x(step - 0.5), y: bottom + 15, "text-anchor": "middle" }, step)),
    ];
  }

  drawBuffer(buffer) {
    const box = this.boxOf(buffer);
    if (!box) return null;
    const letters = Math.floor((box.width - 8) / 6.5);
    const label = bufferLabel(buffer).length <= letters ? bufferLabel(buffer) : buffer.name;
    const attributes = {
      ...box, class: "buffer", style: `fill: ${buffer.colour}`, "data-buffer": buffer.position,
    };
    return [
      svg("rect", attributes,
        svg("title", {}, `${bufferLabel(buffer)}, ${bytesText(buffer.bytes)}`)),
      box.height >= 13 && label.length <= letters &&
        svg("text", { class: "name", x: box.x + 4, y: box.y + box.height / 2 + 4 }, label),
    ];
  }

  drawLive() {
    const first = Math.floor(this.view.from);
    const live = this.occupancy.live_bytes.slice(first, Math.ceil(this.view.to));
    const stairs = live.map((bytes, at) => `V${this.y(bytes)}H${this.x(first + at + 1)}`);
    return svg("path", { class: "live", d: `M${CHART.left} ${this.y(live[0])}${stairs.join("")}` });
  }

  drawPeak() {
    const { peak, live_bytes: live } = this.occupancy;
    const x = this.x(peak - 0.5);
    const isLeft = x < this.width / 2;
    return this.spanOf(peak, peak) && [
      svg("line", { class: "peak", x1: x, x2: x, y1: 4, y2: CHART.top + CHART.height }),
      svg("text", { class: "peak-label", x: x + (isLeft ? 6 : -6), y: 14,
        "text-anchor": isLeft ? "start" : "end" },
        `peak: ${bytesText(live[peak - 1])} at step ${peak}`),
    ];
  }

  // A row for each depth of loops and branches.
  drawLoops(top) {
    const shapes = [];
    let open = [];
    let bottom = top;
    for (const step of this.routine.steps.filter(({ last }) => last)) {
      open = open.filter(({ last }) => last >= step.number);
      const y = top + 4 + open.length * CHART.loopRow;
      const span = this.spanOf(step.number, step.last);
      shapes.push(span && svg("rect", { class: "loop", ...span, y, height: CHART.loopRow - 2 },
        svg("title", {}, `${step.what}, ${briefPlace(placeOf(step))}`)));
      open.push(step);
      bottom = Math.max(bottom, y + CHART.loopRow + 4);
    }
    return { bottom, shapes: [shapes, bottom > top && this.drawMargin(top + 10, "loops")] };
  }

  drawTimes(top) {
    const timed = this.routine.steps.filter((step) => step.milliseconds > 0);
    if (timed.length === 0) return { bottom: top };
    const bottom = top + CHART.times;
    const bars = timed.map((step) => {
      const span = this.spanOf(step.number, step.number);
      const height = Math.max((step.milliseconds / this.routine.longest) * (CHART.times - 6), 0.5);
      const onclick = () => openTab("kernels").reveal(step);
      return span && svg("rect", { class: "time", ...span, y: bottom - height, height, onclick },
        svg("title", {}, `${stepLabel(step)}, ${secondsText(step.milliseconds / 1000)}`));
    });
    return { bottom, shapes: [bars, this.drawMargin(bottom - 2, "measured")] };
  }

  // Dragging over a part of the chart zooms in on it.
  startBrush(press) {
    if (press.button !== 0) return;
    const frame = this.element.getBoundingClientRect();
    const brush = svg("rect", { class: "brush" });
    const boxTo = (event) => ({
      x: Math.min(press.clientX, event.clientX) - frame.left,
      y: Math.min(press.clientY, event.clientY) - frame.top,
      width: Math.abs(event.clientX - press.clientX),
      height: Math.abs(event.clientY - press.clientY),
    });
    const move = (event) => this.element.append(furnish(brush, boxTo(event), []));
    addEventListener("mousemove", move);
    addEventListener("mouseup", (event) => {
      removeEventListener("mousemove", move);
      brush.remove();
      const box = boxTo(event);
      if (box.width > 6 && box.height > 6) this.zoomToBox(box);
    }, { once: true });
  }

  zoomToBox({ x, y, width, height }) {
    const { from, to, low, high } = this.view;
    const between = (a, b, share) => a + (b - a) * Math.min(Math.max(share, 0), 1);
    const time = (at) => between(from, to, (at - CHART.left) / (this.x(to) - CHART.left));
    const offset = (at) => between(high, low, (at - CHART.top) / CHART.height);
    const view = {
      from: Math.floor(time(x)), to: Math.ceil(time(x + width)),
      low: Math.floor(offset(y + height)), high: Math.ceil(offset(y)),
    };
    if (view.to > view.from && view.high > view.low) this.zoom(view);
  }
}
