"use strict";
const PAGE_SIZE = 24;
const byId = (id) => document.getElementById(id);
const records = JSON.parse(byId("records").textContent);
const names = new Intl.Collator(undefined, { numeric: true });
const ORDERS = {
  score: (a, b) => (b.score ?? -1) - (a.score ?? -1),
  low_score: (a, b) => (a.score ?? 2) - (b.score ?? 2),
  area: (a, b) => (b.tampered_fraction ?? -1) - (a.tampered_fraction ?? -1),
  name: (a, b) => names.compare(a.name, b.name),
  failed: (a, b) => ("error" in b) - ("error" in a),
};
let listed = [];
let page = 1;

// Strings are appended as text nodes, so a file name is never read as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function picture(record, src, href, alt) {
  const { width, height } = record;
  return element("a", { href }, element("img", { loading: "lazy", decoding: "async", width, height, alt, src }));
}

function regionTable(regions) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const rows = regions.map((region) =>
    row("td", [...region.box, region.area, region.mean_score.toFixed(3), region.peak_score.toFixed(3)]));
  const header = row("th", ["Left", "Top", "Width", "Height", "Pixels", "Mean", "Peak"]);
  return element("div", { className: "scroll" }, element("table", {}, header, ...rows));
}

function card(record) {
  const node = element("article", { className: "card" }, element("h3", {}, record.name));
  if ("error" in record) {
    node.append(element("p", { className: "warning" }, record.error));
    return node;
  }
  const folded = (summary, content) => element("details", {}, element("summary", {}, summary), content);
  const pictures = (children) => element("div", { className: "pictures" }, ...children);
  node.append(
    element("p", {},
      element("meter", { value: record.score, low: 0.5, high: 0.5, optimum: 0 }), " Score ", element("strong", {}, record.score.toFixed(3)),
      ` · ${(100 * record.tampered_fraction).toFixed(2)}% suspect · ${record.width}×${record.height} · `,
      element("a", { href: record.map }, "map")),
    pictures([
      picture(record, record.preview, record.image, "The photo"),
      picture(record, record.overlay, record.overlay, "Suspect pixels in red"),
    ]));
  if (record.regions.length) {
    node.append(folded(`Largest suspect regions (${record.regions.length})`, regionTable(record.regions)));
  }
  if (record.graphs.length) {
    const graphs = record.graphs.map((graph, level) => picture(record, graph, graph, `Graph of level ${level + 1}`));
    node.append(folded("Regions and graph at each level", pictures(graphs)));
  }
  return node;
}

function show(wanted) {
  const pages = Math.max(1, Math.ceil(listed.length / PAGE_SIZE));
  page = Math.min(Math.max(Math.trunc(wanted) || 1, 1), pages);
  const first = (page - 1) * PAGE_SIZE;
  const visible = listed.slice(first, first + PAGE_SIZE);
  byId("cards").replaceChildren(...visible.map(card));
  Object.assign(byId("page"), { value: page, max: pages });
  byId("position").textContent = visible.length ? `${first + 1}–${first + visible.length} of ${listed.length}` : "No images";
  byId("previous").disabled = page === 1;
  byId("next").disabled = byId("more").hidden = page === pages;
  scrollTo(0, 0);
}

function list() {
  const wanted = byId("filter").value.toLowerCase();
  listed = records.filter((record) => record.name.toLowerCase().includes(wanted)).sort(ORDERS[byId("order").value]);
  show(1);
}

byId("order").onchange = byId("filter").oninput = list;
byId("page").onchange = () => show(byId("page").valueAsNumber);
byId("previous").onclick = () => show(page - 1);
byId("next").onclick = byId("more").onclick = () => show(page + 1);
list();
