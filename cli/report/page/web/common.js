// Elements, figures and long lists. Whatever comes from a model enters the page as a text node or
// as an attribute's value, and is never parsed as markup.

// Attributes whose names start with "on" are listeners. Children that are null or false are left
// out, and lists of them are flattened.
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else {
      element.setAttribute(name, value);
    }
  }
  return refill(element, children);
}

function refill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) element.append(child);
  }
  return element;
}

// The tag may have classes, as in "td.amount".
function html(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  return furnish(element, attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const faint = (...children) => html("span.faint", {}, children);
const swatch = (colour) => html("span.swatch", { style: `background: ${colour}` });
const card = (title, ...children) => html("section.card", {}, html("h2", {}, title), children);

function link(follow, ...children) {
  const onclick = (event) => {
    event.preventDefault();
    follow();
  };
  return html("a.link", { href: "", onclick }, children);
}

function countText(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

// Ties are rounded as in the terminal.
const TENTHS = new Intl.NumberFormat("en", {
  minimumFractionDigits: 1, maximumFractionDigits: 1, roundingMode: "halfEven", useGrouping: false,
});

function bytesText(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1024; unit++) bytes /= 1024;
  return `${unit > 0 ? TENTHS.format(bytes) : bytes} ${units[unit]}`;
}

function secondsText(seconds) {
  if (seconds === 0) return "0 s";
  const units = ["s", "ms", "µs", "ns"];
  let unit = 0;
  for (; Math.abs(seconds) < 1 && unit < units.length - 1; unit++) seconds *= 1000;
  return `${seconds.toFixed((Math.abs(seconds) < 100) + (Math.abs(seconds) < 10))} ${units[unit]}`;
}

// A long text arrives compressed, and is expanded only when it is looked at.
async function unpack(packed) {
  if (typeof packed === "string") return packed;
  const bytes = Uint8Array.from(atob(packed.deflated), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).text();
}

// `options` are pairs of a value and its label. Many of them make a menu.
function choices(name, options, current, choose) {
  if (options.length > 6) {
    const onchange = (event) => choose(options[event.target.selectedIndex][0]);
    const items = options.map(([value, label]) =>
      html("option", value === current ? { selected: "" } : {}, label));
    return html("select", { "aria-label": name, onchange }, items);
  }
  return html("span.choices", { role: "group", "aria-label": name }, options.map(([value, label]) =>
    html("button", { "aria-pressed": value === current, onclick: () => choose(value) }, label)));
}

// `rows` are pairs of a term and what is said of it, or false.
function facts(rows) {
  return html("dl", {}, rows.filter(Boolean).map(([term, ...said]) =>
    [html("dt", {}, term), html("dd", {}, said)]));
}

// A column has a title, a function that gives an item's cell, and perhaps a class.
function table(columns, items, shown = 10) {
  const cells = (tag, content) => columns.map(([title, cell, kind]) =>
    html(kind ? `${tag}.${kind}` : tag, {}, content(title, cell)));
  const box = html("div");
  const show = (count) => refill(box,
    html("table", {}, html("tr", {}, cells("th", (title) => title)),
      items.slice(0, count).map((item) => html("tr", {}, cells("td", (_, cell) => cell(item))))),
    count < items.length && link(() => show(count * 5), `${items.length - count} more`));
  return show(shown);
}

// A list that makes only the rows in view, so that its length costs nothing.
class Scroller {
  constructor(id, rowHeight, makeRow) {
    Object.assign(this, { rowHeight, makeRow, items: [], window: html("div") });
    this.sheet = html("div", {}, this.window);
    this.element =
      html("div.scroller", { id, tabindex: 0, onscroll: () => this.draw() }, this.sheet);
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  // Without `top`, the list stays where it was scrolled to.
  show(items, top) {
    this.items = items;
    this.sheet.style.height = `${items.length * this.rowHeight}px`;
    if (top !== undefined) this.element.scrollTop = top * this.rowHeight;
    this.draw();
  }

  draw() {
    const margin = 10;
    const first = Math.max(0, Math.floor(this.element.scrollTop / this.rowHeight) - margin);
    const count = Math.ceil(this.element.clientHeight / this.rowHeight) + 2 * margin;
    this.window.style.top = `${first * this.rowHeight}px`;
    refill(this.window, this.items.slice(first, first + count).map(this.makeRow));
  }
}

// Colours the comments, keywords and numbers of C, CUDA or the IR.
function highlight(code, commentMark) {
  const keywords = "const|else|entry|fn|for|if|in|let|loop|parallel|return|scan|state|task|" +
    "vector|weight|while|yield";
  const tokens = new RegExp(
    `("(?:\\\\.|[^"\\\\\\n])*")|(${commentMark}.*)|(?<![.>\\w])(${keywords})\\b|\\b(\\d[\\w.]*)`);
  const kinds = [null, null, "comment", "keyword", "number"];
  return code.split(tokens).map((piece, at) => {
    const kind = kinds[at % kinds.length];
    return piece && kind ? html(`span.${kind}`, {}, piece) : piece || null;
  });
}
