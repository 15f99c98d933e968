"use strict";
// Names reach the page only as text nodes and input values. The figures' HTML is escaped by the server.
const $ = (id) => document.getElementById(id);
const HINTS = {
  lines: "Click the line's two ends, on the ground: by default it counts people's feet. The arrow shows the way in.",
  zones: "Click the corners on the ground in order, and then the first again. Escape cancels.",
  ground: "Click four or more places on the ground, and give each its X and Y in metres.",
  none: "Drag any point to move it.",
};
let camera = 0, state = null, scene = null, tool = null, draft = [], dragged = null, isChanged = false;

async function ask(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { "X-Lowhawk": "1", ...(token && { Authorization: `Bearer ${encodeURIComponent(token)}` }) };
  const answer = await fetch(path, { ...options, headers });
  $("login").hidden = answer.status !== 401;
  if (!answer.ok) throw new Error(await answer.text());
  return answer;
}

function make(tag, attributes = {}, ...children) {
  const isHtml = ["div", "span", "input", "button"].includes(tag);
  const node = isHtml ? document.createElement(tag) : document.createElementNS($("stage").namespaceURI, tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else node.setAttribute(key, value);
  }
  node.append(...children);
  return node;
}

function repeat(milliseconds, work) {
  const turn = async () => {
    try {
      if (!document.hidden) await work();
    } catch (error) {
      showStatus(error instanceof TypeError ? "No connection to lowhawk" : error.message, true);
    }
    setTimeout(turn, milliseconds);
  };
  turn();
}

function showStatus(text, isDown) {
  $("status").textContent = text;
  $("status").classList.toggle("down", isDown);
  $("stage").classList.toggle("down", isDown);
}

function say(text, isFault = false) {
  $("message").textContent = text;
  $("message").classList.toggle("fault", isFault);
}

async function refresh() {
  const asked = camera, answer = await (await ask(`cameras/${camera}`)).json();
  if (asked !== camera) return;
  state = answer;
  $("site").hidden = false;
  $("periods").hidden = !state.is_live;
  $("restart").hidden = !state.can_restart;
  if (!scene || (!isChanged && !tool && !dragged && scene.revision !== state.scene.revision)) load();
  showCameras();
  const rate = `${state.fps.toFixed(1)} FPS` + (state.watts === null ? "" : `, ${state.watts.toFixed(1)} W`);
  const isUp = state.cameras[camera].is_up;
  showStatus(state.has_ended ? "The recording has ended" : isUp ? rate : "No picture from this camera", !isUp && !state.has_ended);
  const [width, height] = state.size;
  if ($("stage").getAttribute("viewBox") !== `0 0 ${width} ${height}`) {
    $("stage").setAttribute("viewBox", `0 0 ${width} ${height}`);
    drawShapes();
  }
  $("picture").setAttribute("href", state.picture ?? "data:,");
  $("picture").setAttribute("visibility", state.picture ? "visible" : "hidden");
  $("people").replaceChildren(
    ...state.people.flatMap(([id, [x, y, right, bottom]]) => [
      make("rect", { x, y, width: right - x, height: bottom - y }),
      make("text", { x, y, dy: "-0.3em" }, id ?? ""),
    ]),
  );
  for (const node of document.querySelectorAll("[data-zone]")) {
    const count = isUp && Object.hasOwn(state.occupancy, node.dataset.zone) ? state.occupancy[node.dataset.zone] : "-";
    node.textContent = state.has_ended ? "" : `${count} now`;
  }
}

function showCameras() {
  if (state.cameras.length < 2) return;
  if (!$("cameras").children.length) {
    $("cameras").append(...state.cameras.map(({ name }, at) => make("button", { onclick: () => choose(at) }, name)));
  }
  state.cameras.forEach(({ is_up }, at) => {
    $("cameras").children[at].setAttribute("aria-pressed", at === camera);
    $("cameras").children[at].classList.toggle("down", !is_up && !state.has_ended);
  });
}

function choose(number) {
  if (isChanged) return say("Save or discard this camera's changes first.", true);
  [camera, scene] = [number, null];
}

function load() {
  scene = structuredClone(state.scene);
  pick(null);
  changed(false);
  drawList();
}

function pick(name) {
  [tool, draft] = [name, []];
  for (const button of document.querySelectorAll("[data-tool]")) button.setAttribute("aria-pressed", button.dataset.tool === tool);
  $("stage").classList.toggle("drawing", tool !== null);
  $("hint").textContent = HINTS[tool ?? "none"];
  drawShapes();
}

function changed(value = true) {
  isChanged = value;
  $("save").disabled = $("undo").disabled = !value;
  $("restart").disabled = value;
  if (value) say("");
  drawShapes();
}

function drawShapes() {
  if (!scene) return;
  const [width, height] = state.size;
  const unit = width / Math.min(130, $("stage").clientWidth / 5 || 130);
  $("stage").setAttribute("font-size", 2.7 * unit);
  const handles = (points) =>
    points.map((point) => make("circle", { cx: point[0], cy: point[1], r: unit, onpointerdown: (event) => grab(event, point) }));
  const label = ([x, y], text) =>
    make("text", { x, y, dy: y > height / 2 ? "-0.5em" : "1.1em", ...(x > width / 2 ? { dx: "-0.6em", "text-anchor": "end" } : { dx: "0.6em" }) }, text);
  const arrow = ([[x1, y1], [x2, y2]]) => {
    const turn = (Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI;
    const transform = `translate(${(x1 + x2) / 2} ${(y1 + y2) / 2}) rotate(${turn}) scale(${unit})`;
    return make("polyline", { points: "0,0 0,5 -1.3,3.3 0,5 1.3,3.3", transform });
  };
  const group = (kind, tag, points, ...more) =>
    make("g", { class: kind }, make(tag, { points: points.join(" ") }), ...more, ...handles(points));
  $("shapes").replaceChildren(
    ...scene.zones.map(({ name, points }) => group("zone", "polygon", points, label(points[0], name))),
    ...scene.lines.map(({ name, points }) => group("line", "polyline", points, arrow(points), label(points[1], name))),
    make("g", { class: "ground" }, ...scene.pixels.map((point, at) => label(point, at + 1)), ...handles(scene.pixels)),
    group(tool === "lines" ? "line" : "zone", "polyline", draft),
  );
}

function drawList() {
  const button = (text, work) => make("button", { onclick: () => (work(), changed(), drawList()) }, text);
  const field = (label, value, set, type = "text") =>
    make("input", { "aria-label": label, placeholder: label, value: value ?? "", type, step: "any", oninput: (event) => (set(event.target), changed()) });
  const named = (kind, shapes, extra) =>
    shapes.map((shape, at) =>
      make("div", { class: kind }, field(`Name of ${kind}`, shape.name, (input) => (shape.name = input.value)), extra(shape),
        button("Remove", () => shapes.splice(at, 1))));
  const metre = (point, axis) => field(`${"XY"[axis]}, metres`, point[axis], (input) => (point[axis] = input.value === "" ? null : +input.value), "number");
  $("list").replaceChildren(
    ...named("line", scene.lines, (shape) => button("Flip", () => shape.points.reverse())),
    ...named("zone", scene.zones, (shape) => make("span", { "data-zone": shape.was ?? "" })),
    ...scene.metres.map((point, at) =>
      make("div", { class: "ground" }, make("span", {}, at + 1), metre(point, 0), metre(point, 1),
        button("Remove", () => [scene.pixels, scene.metres].forEach((own) => own.splice(at, 1))))),
  );
}

function placeOf(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform($("stage").getScreenCTM().inverse());
  return [x, y].map((value, axis) => Math.round(Math.min(Math.max(value, 0), state.size[axis])));
}

function grab(event, point) {
  if (tool && !draft.includes(point)) return;
  event.stopPropagation();
  if (tool === "zones" && draft.length > 2) finish();
  else dragged = point;
}

function finish() {
  const shapes = scene[tool];
  let number = shapes.length + 1;
  while (shapes.some(({ name }) => name === `${tool.slice(0, -1)} ${number}`)) number++;
  shapes.push({ name: `${tool.slice(0, -1)} ${number}`, was: null, points: draft });
  pick(null);
  changed();
  drawList();
}

$("stage").onpointerdown = (event) => {
  if (tool === "ground") {
    scene.pixels.push(placeOf(event));
    scene.metres.push([null, null]);
    changed();
    drawList();
  } else if (tool && draft.push(placeOf(event)) === 2 && tool === "lines") finish();
  else drawShapes();
};
addEventListener("pointermove", (event) => dragged && (dragged.splice(0, 2, ...placeOf(event)), changed()));
addEventListener("pointerup", () => (dragged = null));
addEventListener("resize", drawShapes);
addEventListener("keydown", (event) => event.key === "Escape" && pick(null));
addEventListener("beforeunload", (event) => isChanged && event.preventDefault());
for (const button of document.querySelectorAll("[data-tool]")) {
  button.onclick = () => pick(tool === button.dataset.tool ? null : button.dataset.tool);
}
$("undo").onclick = () => (load(), say(""));
$("save").onclick = async () => {
  const blank = scene.metres.findIndex((point) => point.includes(null));
  if (blank >= 0) return say(`Ground point ${blank + 1} needs its X and Y in metres.`, true);
  try {
    state.scene = await (await ask(`cameras/${camera}/scene`, { method: "PUT", body: JSON.stringify(scene) })).json();
    load();
    const remedy = state.can_restart ? 'Press "Count from the start"' : "Run it again with a new database";
    say(state.is_live ? "Saved, and in use." : `Saved. ${remedy} to apply it to what has been played.`);
  } catch (error) {
    say(error.message, true);
  }
};
$("restart").onclick = () => ask("restart", { method: "POST" }).then(() => say(""), (error) => say(error.message, true));
$("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
};

repeat(100, refresh);
repeat(1500, async () => {
  const figures = await (await ask(`figures?seconds=${$("period").value}`)).text();
  if (figures !== $("figures").shown) $("figures").innerHTML = $("figures").shown = figures;
});
