// The script of the reports: the alignment editor, and the rating of pairs.
// A user's text reaches the page only as text nodes and textarea values, never as markup.

// ---- Shared ----

/** Makes an element. `children` are elements or strings. */
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function byId(id) {
  return document.getElementById(id);
}

/** Reads the JSON that the report holds under this id, or returns null if there is none. */
function pageData(id) {
  return byId(id) && JSON.parse(byId(id).textContent);
}

/** Keeps one JSON value in the browser. `key` is a hash of the report's data. */
function savedWork(key, initial) {
  const name = `labse-jax ${key}`;
  function attempt(action) {
    try {
      return action();
    } catch {
      byId("not-saved").hidden = false;
    }
  }
  return {
    load: () => attempt(() => JSON.parse(localStorage.getItem(name))) ?? initial,
    save: (value) => attempt(() => localStorage.setItem(name, JSON.stringify(value))),
  };
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/plain;charset=utf-8" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Writes rows as the commands write TSV: without quoting, and with spaces for tabs and breaks. */
function tsv(rows) {
  const cell = (text) => text.replace(/\r\n|[\t\r\n\0]/g, " ");
  return rows.map((row) => `${row.map(cell).join("\t")}\n`).join("");
}

/** Binds each button's `data-action` to a click, and to the keys in its `data-keys`. */
function bindActions(panel, actions) {
  const byKey = new Map();
  for (const button of panel.querySelectorAll("[data-action]")) {
    const action = actions[button.dataset.action];
    button.addEventListener("click", () => action());
    for (const key of button.dataset.keys?.split(" ") ?? []) byKey.set(key, action);
  }
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("textarea, select");
    const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
    if (byKey.has(event.key) && !isTyping && !isShortcut) {
      event.preventDefault();
      byKey.get(event.key)();
    }
  });
}

// ---- The alignment editor ----
// A group has two `sides`, each a list of sentences. `jobs/alignment/review.py` describes both.

const GROUPS_ON_A_PAGE = 100;

function joined(sentences) {
  return sentences.map((one, at) => (at && one.isSpaced ? ` ${one.text}` : one.text)).join("");
}

function isPair(group) {
  return group.sides.every((sentences) => sentences.length);
}

/** Writes where sentences stand in their file, as `--ids` does. */
function place(sentences) {
  const lines = [...new Set(sentences.map((sentence) => sentence.line))];
  return sentences.length ? (sentences[0].file ?? "") + lines.join(",") : "";
}

/** The cells that the command's flags add after a group's texts. */
function otherCells(group, columns) {
  const cells = {
    source_lines: place(group.sides[0]),
    target_lines: place(group.sides[1]),
    confidence: group.confidence,
    copy: group.isCopy ? "copy" : "",
  };
  return columns.map((name) => cells[name]);
}

function alignmentTsv(groups, { columns }) {
  const row = (group) => [group.score, ...group.sides.map(joined), ...otherCells(group, columns)];
  return tsv(groups.map(row));
}

/** Writes the pairs as `formats/tmx.py` does. */
function alignmentTmx(groups, { columns, tmx }) {
  const entities = { "&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;" };
  const forbidden = new RegExp(tmx.forbidden, "g");
  const escaped = (text) => text.replace(forbidden, " ").replace(/[&<>\r]/g, (x) => entities[x]);
  const lines = [];
  for (const group of groups.filter(isPair)) {
    lines.push(`<tu srclang="${tmx.tags[0]}">`, `  <prop type="x-score">${group.score}</prop>`);
    otherCells(group, columns).forEach((cell, at) => {
      if (cell) lines.push(`  <prop type="${tmx.properties[at]}">${escaped(cell)}</prop>`);
    });
    group.sides.forEach((sentences, side) => {
      const text = escaped(joined(sentences));
      lines.push(`  <tuv xml:lang="${tmx.tags[side]}"><seg>${text}</seg></tuv>`);
    });
    lines.push("</tu>");
  }
  return tmx.start + lines.map((line) => `${line}\n`).join("") + tmx.end;
}

/** The groups, and a log of changes that replace some by others. Replaying it restores the work. */
class Alignment {
  constructor(data) {
    this.groups = data.groups;
    this.writesUnaligned = data.writesUnaligned;
    this.saved = savedWork(data.key, []);
    this.done = [];
    this.undone = [];
    for (const change of this.saved.load()) this.apply(change);
  }

  apply(change) {
    this.done.push({ change, removed: this.groups.splice(change.at, change.count, ...change.by) });
  }

  save() {
    this.saved.save(this.done.map((step) => step.change));
  }

  replace(at, count, by) {
    this.apply({ at, count, by });
    this.undone = [];
    this.save();
  }

  /** Takes the last change back, and returns its position. So does `redo`. */
  undo() {
    const step = this.done.pop();
    if (!step) return undefined;
    this.groups.splice(step.change.at, step.change.by.length, ...step.removed);
    this.undone.push(step.change);
    this.save();
    return step.change.at;
  }

  redo() {
    const change = this.undone.pop();
    if (!change) return undefined;
    this.apply(change);
    this.save();
    return change.at;
  }

  /** Replaces groups by new ones with these sides. A person's pair has the score and confidence 1. */
  regroup(at, count, allSides) {
    const { document } = this.groups[at];
    const filled = allSides.filter((sides) => sides.some((sentences) => sentences.length));
    const by = filled.map((sides) => {
      const group = { sides, document, confidence: "1.000", kind: "edited" };
      const isCopy = joined(sides[0]) === joined(sides[1]);
      const score = isPair(group) ? "1.000000" : "-1.000000";
      return { ...group, score, isCopy, isKept: isPair(group) || this.writesUnaligned };
    });
    if (by.length) this.replace(at, count, by);
  }

  /** Returns copies of the sides of a group and of the next one, which are empty at a document's end. */
  withNext(at) {
    const [group, next] = this.groups.slice(at, at + 2);
    const both = next?.document === group.document ? [group, next] : [group];
    const [own, theirs = [[], []]] = both.map((one) => one.sides.map((side) => [...side]));
    return { own, theirs, count: both.length };
  }

  merge(at) {
    const { own, theirs, count } = this.withNext(at);
    if (count === 2) this.regroup(at, 2, [[0, 1].map((side) => [...own[side], ...theirs[side]])]);
  }

  /** Parts each side's first sentence from the rest, or the two sides of a 1-1 group. */
  split(at) {
    const [source, target] = this.groups[at].sides;
    if (source.length > 1 || target.length > 1) {
      const firsts = [source.slice(0, 1), target.slice(0, 1)];
      this.regroup(at, 1, [firsts, [source.slice(1), target.slice(1)]]);
    } else if (source.length && target.length) {
      this.regroup(at, 1, [
        [source, []],
        [[], target],
      ]);
    }
  }

  shiftDown(at, side) {
    const { own, theirs, count } = this.withNext(at);
    if (!own[side].length) return;
    theirs[side].unshift(own[side].pop());
    this.regroup(at, count, [own, theirs]);
  }

  shiftUp(at, side) {
    const { own, theirs, count } = this.withNext(at);
    if (!theirs[side].length) return;
    own[side].push(theirs[side].shift());
    this.regroup(at, count, [own, theirs]);
  }

  /** Gives one side new text, with a sentence on each line. */
  retype(at, side, text) {
    const sides = [...this.groups[at].sides];
    const old = sides[side];
    const lines = text.split("\n").map((line) => line.trim());
    sides[side] = lines.filter(Boolean).map((line, number) => ({
      ...(old[number] ?? old.at(-1) ?? { line: "", isSpaced: true }),
      text: line,
    }));
    if (JSON.stringify(sides[side]) !== JSON.stringify(old)) this.regroup(at, 1, [sides]);
  }

  decide(at, isKept) {
    this.replace(at, 1, [{ ...this.groups[at], isKept, kind: isKept ? "accepted" : "rejected" }]);
  }
}

function needsALook(group) {
  return group.kind === "doubtful" || group.kind === "unaligned";
}

function groupRow(group, at) {
  const notes = [group.kind === "sure" ? "" : group.kind, group.isKept ? "" : "not written"];
  const label = element("small", {}, notes.filter(Boolean).join(", "));
  const cells = group.sides.map((sentences) =>
    element(
      "div",
      { className: "side", title: place(sentences) },
      ...sentences.map((sentence) => element("p", { dir: "auto" }, sentence.text)),
    ),
  );
  const margin = element("div", { className: "quiet" }, `${at + 1} · ${group.confidence} `, label);
  return element("div", { className: `group ${group.kind}`, id: `group-${at}` }, margin, ...cells);
}

function startEditor(data) {
  const alignment = new Alignment(data);
  const { groups } = alignment;
  const cursor = savedWork(`${data.key} cursor`, 0);
  let current = Math.min(cursor.load(), groups.length - 1);

  /** Draws the page of groups that holds the current one. Drawing all would be slow. */
  function draw() {
    const first = current - (current % GROUPS_ON_A_PAGE);
    const rows = groups.slice(first, first + GROUPS_ON_A_PAGE).flatMap((group, offset) => {
      const at = first + offset;
      const isNew = !offset || group.document !== groups[at - 1].document;
      const heading = isNew ? [element("h3", {}, data.documents[group.document])] : [];
      return [...heading, groupRow(group, at)];
    });
    byId("groups").replaceChildren(...rows);
    byId(`group-${current}`).ariaCurrent = "true";
    const [total, left] = [groups, groups.filter(needsALook)].map((x) => x.length.toLocaleString());
    byId("position").textContent = `Group ${current + 1} of ${total}; ${left} to look at`;
  }

  function goTo(at = current) {
    current = Math.max(0, Math.min(at, groups.length - 1));
    cursor.save(current);
    draw();
    byId(`group-${current}`).scrollIntoView({ block: "nearest" });
  }

  /** Goes to the nearest group that needs a look, in this direction and round the ends. */
  function seek(direction) {
    for (let step = 1; step <= groups.length; step++) {
      const at = (current + direction * step + groups.length) % groups.length;
      if (needsALook(groups[at])) return goTo(at);
    }
  }

  function edit(side) {
    const at = current;
    const value = groups[at].sides[side].map((sentence) => sentence.text).join("\n");
    const field = element("textarea", { value, dir: "auto", rows: 4, ariaLabel: "Text" });
    const shown = field.value;
    field.addEventListener("blur", () => {
      // The user has only gone to another window, and will come back to this field.
      if (!document.hasFocus()) return;
      if (field.value !== shown) alignment.retype(at, side, field.value);
      // Only this row is drawn again, or a click on another row would lose its target.
      const row = Object.assign(groupRow(groups[at], at), { ariaCurrent: "true" });
      byId(`group-${at}`).replaceWith(row);
    });
    field.addEventListener("keydown", (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape") field.value = shown;
      if (event.key === "Escape" || (event.key === "Enter" && !event.shiftKey)) {
        event.preventDefault();
        field.blur();
      }
    });
    byId(`group-${at}`).querySelectorAll(".side")[side].replaceChildren(field);
    field.focus();
  }

  function changing(method, ...more) {
    return () => {
      alignment[method](current, ...more);
      goTo();
    };
  }

  function deciding(isKept) {
    return () => {
      alignment.decide(current, isKept);
      goTo(current + 1);
    };
  }

  function exporting(extension, write) {
    const kept = () => groups.filter((group) => group.isKept);
    return () => download(`${data.name}.${extension}`, write(kept(), data));
  }

  bindActions(byId("editor"), {
    down: () => goTo(current + 1),
    up: () => goTo(current - 1),
    nextPage: () => goTo(current + GROUPS_ON_A_PAGE),
    previousPage: () => goTo(current - GROUPS_ON_A_PAGE),
    nextDoubtful: () => seek(1),
    previousDoubtful: () => seek(-1),
    merge: changing("merge"),
    split: changing("split"),
    sourceDown: changing("shiftDown", 0),
    targetDown: changing("shiftDown", 1),
    sourceUp: changing("shiftUp", 0),
    targetUp: changing("shiftUp", 1),
    editSource: () => edit(0),
    editTarget: () => edit(1),
    accept: deciding(true),
    reject: deciding(false),
    undo: () => goTo(alignment.undo()),
    redo: () => goTo(alignment.redo()),
    exportTsv: exporting("tsv", alignmentTsv),
    exportTmx: exporting("tmx", alignmentTmx),
  });
  // On the press, since ending an edit moves the rows before a click would be complete.
  byId("groups").addEventListener("mousedown", ({ target }) => {
    const row = target.closest(".group");
    if (!row || row.ariaCurrent) return;
    document.activeElement.blur();
    goTo(Number(row.id.replace("group-", "")));
  });
  byId("groups").addEventListener("click", ({ target }) => {
    const side = [...byId(`group-${current}`).querySelectorAll(".side")].indexOf(
      target.closest(".side"),
    );
    if (side >= 0 && !target.matches("textarea") && getSelection().isCollapsed) edit(side);
  });
  draw();
}

// ---- Rating ----
// The sample is stratified by score. `jobs/bitext/rating_sample.py` draws it.

/** Gives each rated pair the number of pairs that it stands for in its stratum. Best come first. */
function weighted(data, ratings) {
  const rated = ratings.map((isGood, at) => ({ ...data.pairs[at], isGood }));
  const inStratum = (stratum) => rated.filter((pair) => pair.stratum === stratum).length;
  const weightOf = data.sizes.map((size, stratum) => size / inStratum(stratum));
  return rated
    .map((pair) => ({ ...pair, weight: weightOf[pair.stratum] }))
    .sort((one, other) => other.score - one.score);
}

/** Wilson's 95% interval for a share that was observed in `count` trials. */
function wilson(share, count) {
  const z = 1.96;
  const centre = share + z ** 2 / (2 * count);
  const spread = z * Math.sqrt((share * (1 - share)) / count + z ** 2 / (4 * count ** 2));
  return [centre - spread, centre + spread].map((bound) => bound / (1 + z ** 2 / count));
}

/** Estimates the precision at each rated score, with an interval for Kish's effective sample size. */
function precisionCurve(rated) {
  const curve = [];
  let [kept, hits, squares] = [0, 0, 0];
  rated.forEach(({ score, weight, isGood }, at) => {
    kept += weight;
    squares += weight ** 2;
    if (isGood) hits += weight;
    if (rated[at + 1]?.score !== score) {
      const [low, high] = wilson(hits / kept, kept ** 2 / squares);
      curve.push({ score, kept, hits, precision: hits / kept, low, high });
    }
  });
  return curve;
}

/** Chooses the point that `--rated` will, as `bitext/selection.py` does. */
function chosenPoint(curve, target) {
  const allHits = curve.at(-1)?.hits;
  if (!allHits) return undefined;
  if (target) return curve.findLast((point) => point.precision >= target - 1e-9);
  const f1 = (point) => point.hits / (point.kept + allHits);
  return curve.reduce((best, point) => (f1(point) > f1(best) + 1e-12 ? point : best));
}

function drawCurve(curve, chosen, { range: [lowest, highest] }) {
  const x = (score) => 50 + (440 * (score - lowest)) / (highest - lowest || 1);
  const y = (share) => 210 - 200 * share;
  const line = (points, field) => points.map((point) => `${x(point.score)},${y(point[field])}`);
  byId("precision").setAttribute("points", line(curve, "precision").join(" "));
  const outline = [...line(curve, "high"), ...line(curve.toReversed(), "low")];
  byId("interval").setAttribute("points", outline.join(" "));
  byId("chosen").setAttribute("d", chosen ? `M${x(chosen.score)} 10v200` : "");
}

function verdictText(chosen, missingStrata) {
  if (missingStrata) return `Rate ${missingStrata} more for a first estimate.`;
  if (!chosen) return "No threshold reaches that precision on these ratings.";
  const percent = (share) => `${Math.round(100 * share)}%`;
  const interval = `${percent(chosen.low)} to ${percent(chosen.high)}`;
  const threshold = Number(chosen.score.toPrecision(6));
  return `Threshold ${threshold}: precision ${percent(chosen.precision)} (${interval}).`;
}

function startRating(data) {
  const saved = savedWork(data.key, []);
  // Whether each pair is good, in the order of the sample.
  const ratings = saved.load();

  function draw() {
    const texts = data.pairs[ratings.length]?.texts ?? ["All pairs of the sample are rated.", ""];
    byId("pair").replaceChildren(...texts.map((text) => element("p", { dir: "auto" }, text)));
    byId("rated").textContent = `${ratings.length} of ${data.pairs.length} rated`;
    const missing = Math.max(data.sizes.length - ratings.length, 0);
    const curve = missing ? [] : precisionCurve(weighted(data, ratings));
    const target = byId("target").value;
    const chosen = chosenPoint(curve, Number(target));
    drawCurve(curve, chosen, data);
    byId("verdict").textContent = verdictText(chosen, missing);
    const aim = target ? ` --target_precision=${target}` : "";
    byId("command").textContent = `${data.command} --rated=ratings.tsv${aim}`;
    byId("export").disabled = !chosen;
  }

  function changing(change) {
    return () => {
      change();
      saved.save(ratings);
      draw();
    };
  }

  const rate = (isGood) => ratings.length < data.pairs.length && ratings.push(isGood);
  const row = (pair) => [...pair.texts, pair.isGood ? "good" : "bad", String(pair.weight)];
  bindActions(byId("rating"), {
    good: changing(() => rate(true)),
    bad: changing(() => rate(false)),
    undo: changing(() => ratings.pop()),
    export: () => download("ratings.tsv", tsv([data.header, ...weighted(data, ratings).map(row)])),
  });
  byId("target").addEventListener("change", ({ target }) => {
    target.blur();
    draw();
  });
  draw();
}

const alignmentData = pageData("alignment-data");
if (alignmentData) startEditor(alignmentData);
const ratingData = pageData("rating-data");
if (ratingData) startRating(ratingData);
