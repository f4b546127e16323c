"use strict";

const COLOURS = ["#1f77b4", "#e0700b", "#2ca02c", "#9467bd", "#8c564b", "#d6419b", "#7f7f7f", "#17a2b8"];
const SOURCES = { estimate: COLOURS[0], truth: "#1c2128" };
const POLL_MS = 50, BINS = 750, SILENCE_MS = 2000, MESH = 21;
const element = (id) => document.getElementById(id);
let history = [], shapeSize = 0, ended = false, frame = [[Infinity, -Infinity], [Infinity, -Infinity]];

// Names come from the rig file, so they only ever go into textContent.
function legend(id, entries) {
  const heading = element(id).previousElementSibling;
  heading.replaceChildren(heading.firstChild, ...entries.map(([name, colour]) => {
    const label = document.createElement("span");
    label.textContent = name;
    label.style.color = colour;
    return label;
  }));
}

const short = (value) => value && Math.abs(Math.log10(Math.abs(value))) > 3.5
  ? value.toExponential(0) : String(Number(value.toPrecision(3)));

// Clears a canvas, draws its axes, and returns functions that draw in the data's units.
function chart(id, [left, right], [bottom, top], levels, unit, scale = (y) => y, marks = [left, (left + right) / 2, right]) {
  const canvas = element(id), width = canvas.clientWidth, height = canvas.clientHeight, pen = canvas.getContext("2d");
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const place = ([x, y]) => [
    56 + (width - 76) * (x - left) / (right - left),
    height - 22 - (height - 32) * (scale(y) - scale(bottom)) / (scale(top) - scale(bottom)),
  ];
  const trace = (points) => {
    pen.beginPath();
    points.forEach((point) => pen.lineTo(...place(point)));
  };
  const line = (points, colour, dashes = []) => {
    trace(points);
    pen.setLineDash(dashes);
    pen.strokeStyle = colour;
    pen.stroke();
  };
  const band = (upper, lower, colour) => {
    trace([...upper, ...[...lower].reverse()]);
    pen.fillStyle = colour;
    pen.fill();
  };
  const text = (words, point, colour, align, dx = 0, dy = 0) => {
    const [x, y] = place(point);
    Object.assign(pen, { font: "12px system-ui, sans-serif", fillStyle: colour, textAlign: align });
    pen.fillText(words, x + dx, y + 4 + dy);
  };
  for (const level of levels) {
    line([[left, level], [right, level]], "#e4e7eb");
    text(short(level), [left, level], "#57606a", "right", -6);
  }
  for (const x of marks) text(`${short(x)} ${unit}`, [x, bottom], "#57606a", "center", 0, 13);
  pen.lineWidth = 1.5;
  return { line, band, text };
}

function drawLine({ rig, shapes, envelope }, displacements) {
  const along = (values, sign = 1) => values.map((value, node) => [rig.x[node], sign * value]);
  const axes = chart("shape", [0, rig.x.at(-1)], [-shapeSize, shapeSize], [-shapeSize, 0, shapeSize], "m");
  axes.band(along(envelope), along(envelope, -1), "#1f77b41c");
  for (const source in shapes) axes.line(along(shapes[source]), SOURCES[source], source === "truth" ? [5, 3] : []);
  for (const [at, value] of displacements) axes.text("●", [at, value], COLOURS[2], "center");
  for (const actuator of rig.actuators) axes.text("▲", [actuator.at, -shapeSize], COLOURS[1], "center", 0, -6);
}

// In oblique projection: x runs along the front edge, and y away and to the right.
function drawSurface({ rig, shapes }, displacements) {
  element("shape").style.height = "380px";
  const width = rig.x.at(-1), depth = rig.y.at(-1);
  const place = ([x, y], u) => [x + 0.35 * width * y / depth, u + 3 * shapeSize * y / depth];
  const axes = chart("shape", [0, 1.35 * width], [-shapeSize, 4 * shapeSize], [-shapeSize, 0, shapeSize], "m", undefined, [0, width]);
  const thinned = ({ length }) => [...new Set(Array.from({ length: MESH }, (_, at) => Math.round(at * (length - 1) / (MESH - 1))))];
  const columns = thinned(rig.x), rows = thinned(rig.y);
  axes.line([[0, 0], [width, 0], [width, depth], [0, depth], [0, 0]].map((corner) => place(corner, 0)), "#9aa1a9");
  for (const source of ["truth", "estimate"].filter((each) => each in shapes)) {
    const node = (i, j) => place([rig.x[i], rig.y[j]], shapes[source][i * rig.y.length + j]);
    for (const j of rows) axes.line(columns.map((i) => node(i, j)), SOURCES[source] + "90");
    for (const i of columns) axes.line(rows.map((j) => node(i, j)), SOURCES[source] + "50");
  }
  for (const [at, value] of displacements) axes.text("●", place(at, value), COLOURS[2], "center");
  for (const actuator of rig.actuators) axes.text("▲", place(actuator.at, 0), COLOURS[1], "center", 0, 8);
}

// As in core/sketch.py.
function outline({ first, shares }, q, axes) {
  const vectors = shares[0].map((_, place) => q.slice(first + axes * place, first + axes * (place + 1)));
  if (axes === 2) vectors[vectors.length - 1] = [-vectors[1][1], vectors[1][0]];
  return shares.map((row) => vectors[0].map((_, axis) => row.reduce((sum, share, place) => sum + share * vectors[place][axis], 0)));
}

// A spatial one is seen obliquely, with z up. The frame only ever grows.
function drawLinkage({ rig: { sketch }, shapes }) {
  const flat = ([x, y, z]) => z === undefined ? [x, y] : [y + 0.4 * x, z + 0.3 * x];
  const at = (name, q) => flat(sketch.points[name].map((drawn, axis) => q && name in sketch.moves ? q[sketch.moves[name] + axis] : drawn));
  const poses = Object.entries(shapes), canvas = element("shape"), flexible = Object.values(sketch.flexible ?? {});
  const bent = (body, q) => outline(body, q, Object.values(sketch.points)[0].length).map(flat);
  const rigid = [null, ...Object.values(shapes)].flatMap((q) => sketch.bodies.flat().map((name) => at(name, q)));
  for (const point of [...rigid, ...poses.flatMap(([, q]) => flexible.flatMap((body) => bent(body, q)))]) {
    frame = frame.map(([low, high], axis) => [Math.min(low, point[axis]), Math.max(high, point[axis])]);
  }
  canvas.style.height = "380px";
  const aspect = (canvas.clientWidth - 76) / (canvas.clientHeight - 32), [[left, right], [bottom, top]] = frame;
  const half = 0.6 * Math.max(top - bottom, (right - left) / aspect) || 1, x = (left + right) / 2, y = (bottom + top) / 2;
  const axes = chart("shape", [x - half * aspect, x + half * aspect], [y - half, y + half], [y], "m");
  for (const { normal: [a, b, c], offset } of sketch.planes ?? []) {
    const away = (offset - a * x - b * y) / (a * a + b * b), reach = half * (1 + aspect) / Math.hypot(a, b);
    if (c === undefined) axes.line([-reach, reach].map((along) => [x + away * a + along * b, y + away * b - along * a]), COLOURS[1], []);
  }
  for (const [source, q] of poses) {
    for (const [kind, dashes] of [["bodies", []], ["springs", [2, 3]]]) {
      for (const names of sketch[kind]) names.forEach((one, place) => names.slice(place + 1).forEach((other) => axes.line([at(one, q), at(other, q)], SOURCES[source], dashes)));
    }
    for (const body of flexible) {
      const places = bent(body, q);
      for (const edge of body.edges) axes.line(edge.map((end) => places[end]), SOURCES[source], []);
    }
    for (const name in sketch.moves) axes.text("●", at(name, q), SOURCES[source], "center");
  }
  for (const name in sketch.points) if (!(name in sketch.moves)) axes.text("▲", at(name), COLOURS[1], "center", 0, 6);
  legend("shape", [...poses.map(([source]) => [source, SOURCES[source]]), ["▲ ground", COLOURS[1]]]);
}

function drawShape(news) {
  if (news.rig.sketch) return drawLinkage(news);
  if (!news.rig.x) return element("shape").parentElement.hidden = true;
  const { rig, shapes, envelope, sensors } = news;
  const displacements = rig.sensors.map((sensor, place) => [sensor.at, sensors[place], sensor.unit]).filter((each) => each[2] === "m");
  const peak = [...envelope, ...displacements.map((each) => Math.abs(each[1]))].reduce((one, other) => Math.max(one, other), 1e-9);
  shapeSize = Math.max(1.1 * peak, 0.995 * shapeSize);
  (rig.y ? drawSurface : drawLine)(news, displacements);
  legend("shape", [...Object.keys(shapes).map((each) => [each, SOURCES[each]]), ["● sensors", COLOURS[2]], ["▲ actuators", COLOURS[1]]]);
}

function drawForces(rig, span) {
  const axes = chart("forces", span, [-115, 115], [-50, 0, 50], "s");
  for (const level of [-100, 100]) {
    axes.line(span.map((t) => [t, level]), "#c4161c", [5, 3]);
    axes.text(String(level), [span[0], level], "#c4161c", "right", -6);
  }
  rig.actuators.forEach((actuator, place) => {
    const side = (key) => history.map((bin) => [bin.t, actuator.limit ? 100 * bin[key][place] / actuator.limit : 0]);
    axes.band(side("high"), side("low"), COLOURS[place] + "30");
    for (const key of ["high", "low"]) axes.line(side(key), COLOURS[place]);
  });
  legend("forces", rig.actuators.map((each, place) => [`${each.name} (${short(each.limit ?? 0)} ${each.unit})`, COLOURS[place]]));
}

function logarithmic(id, span, curves, level) {
  const values = [...curves.flatMap(([, , points]) => points.map((point) => point[1])), ...(level ? [level] : [])];
  const top = values.length ? Math.floor(Math.log10(Math.max(...values))) + 1 : 0;
  const bottom = Math.max(Math.floor(Math.log10(Math.min(10 ** (top - 1), ...values))), top - 8);
  const decades = Array.from({ length: top - bottom + 1 }, (_, step) => 10 ** (bottom + step));
  const axes = chart(id, span, [10 ** bottom, 10 ** top], decades, "s", (y) => Math.max(Math.log10(y), bottom));
  if (level) axes.line(span.map((t) => [t, level]), "#c4161c", [5, 3]);
  for (const [, colour, points] of curves) axes.line(points, colour);
  legend(id, curves.filter(([, , points]) => points.length));
}

function show(news) {
  const first = news.history[0]?.t ?? Infinity, { rig, result } = news;
  history = [...history.filter((bin) => bin.t < first), ...news.history].slice(-BINS);
  ended = "stop_reason" in result;
  document.title = element("title").textContent = `${rig.name}: ${rig.controller} on ${rig.port}`;
  element("state").textContent = ended ? result.stop_reason : news.state;
  element("state").className = ended ? "" : news.state;
  element("counts").textContent = `${news.t.toFixed(1)} s, ${news.missed} ticks missed, ${news.underruns} underruns`;
  const disarming = result.disarm_confirmed ? "The device has confirmed that its outputs are zero."
    : "The device did not confirm that it is disarmed. Switch the amplifiers off before you touch the rig.";
  element("notes").textContent = [result.fault, ended && disarming, ...news.warnings].filter(Boolean).join("\n");
  element("stop").disabled = ended;

  const start = history[0]?.t ?? 0, span = [start, Math.max(news.t, start + 1)];
  const curve = (value) => history.map((bin) => [bin.t, value(bin)]).filter((point) => point[1] > 0);
  drawShape(news);
  drawForces(rig, span);
  logarithmic("energy", span, Object.entries(SOURCES).map(([name, colour]) => [name, colour, curve((bin) => bin.energy[name])]));
  const timing = [["compute", COLOURS[0], curve((bin) => 1e3 * bin.compute)], ["interval", COLOURS[1], curve((bin) => 1e3 * bin.gap)]];
  logarithmic("timing", span, timing, 1e3 * rig.period);
}

function lost() {
  element("state").textContent = "no connection";
  element("state").className = "";
  element("notes").textContent = "This page cannot reach the run, which may still be driving the rig. Press Ctrl-C in its terminal.";
}

async function poll() {
  try {
    const answer = await fetch(`/state?after=${history.at(-1)?.t ?? 0}`, { signal: AbortSignal.timeout(SILENCE_MS) });
    show(await answer.json());
  } catch {
    lost();
  }
  if (!ended) setTimeout(poll, POLL_MS);
}

const stop = () => ended || fetch("/stop", { method: "POST" }).catch(lost);
element("stop").addEventListener("click", stop);
document.addEventListener("keydown", (event) => event.key === "Escape" && stop());
poll();
