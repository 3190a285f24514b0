// The 3D view. All that is shown follows from `state`, which is kept in the address so that Back, reloading and links work.
// Names reach the page only as text.
const element = (id) => document.getElementById(id);
const index = JSON.parse(element("index").textContent);
const comparing = index.networks.length > 1;
const posed = index.transforms.length > 0;
const sides = posed || comparing ? ["left", "right"] : ["left"];
const COLOURINGS = [
  { name: "attribution", signed: true, of: (reading, step) => reading.attributions[step],
    key: "Attribution in log-odds: blue counts against the class, red for it" },
  { name: "change in attribution", signed: true, of: (reading, step) => reading.changes[step],
    key: "Change from the original, in log-odds" },
  { name: "sensitivity", signed: false, of: (reading) => reading.sensitivity,
    key: "Sensitivity: each region's range over all these poses" },
];
const menus = {
  cloud: index.clouds,
  transform: index.transforms.map(({ name }) => name),
  colour: COLOURINGS.map(({ name }) => name),
  left: index.networks,
  right: index.networks,
};
const camera = { ...index.camera, zoom: 1 };
let state, opened, player, dragging, frame;
const regionAt = {};

const figure = (value) => String(Number(value.toPrecision(2))).replace("-", "−");
const percent = (share) => (share > 0.995 ? "over 99%" : share < 0.005 ? "under 1%" : `${Math.round(100 * share)}%`);

function stateInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const found = { ...index.start, colour: 0, left: 0, right: Number(comparing), magnify: 1, pose: null, region: null };
  for (const key in found) {
    if (/^\d+$/.test(given.get(key)) && given.get(key) < (menus[key]?.length ?? Infinity)) found[key] = Number(given.get(key));
  }
  return found;
}

// Unpacks the chosen cloud, transform and networks, unless they are open already.
function open() {
  const key = String([state.cloud, state.transform, state.left, state.right]);
  if (opened?.key !== key) {
    const cloud = JSON.parse(document.querySelectorAll("script.cloud")[state.cloud].textContent);
    const readings = sides.map((side) => cloud.readings[state[side]]).map((own) => own && openReading(own, state.transform));
    opened = { key, cloud, readings, geometry: openGeometry(cloud, state.transform) };
  }
  return opened;
}

function currentStep() {
  const { geometry, readings } = open();
  return Math.min(state.pose ?? readings.find(Boolean)?.worst ?? 0, geometry.steps - 1);
}

function poseName(step) {
  if (step === 0) return "Original";
  const { name, parameters } = index.transforms[state.transform];
  const parts = parameters.slice(0, opened.geometry.parameters.length).map(([parameter, factor, unit], k) => {
    const value = Number((opened.geometry.parameters[k][step - 1] * factor).toFixed(6));
    return `${parameter} ${Math.abs(value) < 10 ? Number(value.toPrecision(3)) : Math.round(value)}${/^\p{L}/u.test(unit) ? " " : ""}${unit}`;
  });
  return `${name}: ${parts.join(", ")}`;
}

function outcome({ classes, label, labelled, predicted, chances, wrong }, step) {
  const lead = `Predicts “${classes[predicted[step]]}”`;
  if (!wrong[step]) return `${lead} (${percent(chances[step])})${labelled ? ", which is right" : ""}`;
  return `${lead}; the ${labelled ? "true" : "original"} class “${classes[label]}” gets ${percent(chances[step])}`;
}

function showPanes() {
  const { cloud, geometry, readings } = open();
  const colouring = COLOURINGS[posed ? state.colour : 0];
  const stops = index.scales[colouring.signed ? "signed" : "rising"];
  const steps = sides.map((side) => (side === "left" && !comparing ? 0 : currentStep()));
  // One scale serves both views and every pose. It ends short of the rare extremes, or all else would be grey.
  const sizes = readings.filter(Boolean).flatMap((own) => own.changes.flatMap((_, step) => colouring.of(own, step))).map(Math.abs);
  const limit = Float64Array.from(sizes).sort()[Math.floor(0.98 * sizes.length)] || largest(sizes) || 1;
  const low = colouring.signed ? -limit : 0;
  const local = index.transforms[state.transform]?.local;

  sides.forEach((side, k) => {
    const [canvas, reading, step] = [element(`${side}-view`), readings[k], steps[k]];
    const [pose, said] = canvas.parentElement.querySelector("figcaption").children;
    const magnified = state.magnify && step > 0 ? geometry.magnification : 1;
    pose.textContent = poseName(step) + (magnified > 1 ? ` (moves drawn ${magnified}×)` : "");
    said.textContent = reading ? outcome(reading, step) : "This result does not hold this cloud";
    said.classList.toggle("wrong", Boolean(reading?.wrong[step]));
    canvas.ariaLabel = `${index.clouds[state.cloud]}. ${pose.textContent}. ${said.textContent}`;
    if (!reading) return blank(canvas);
    const points = geometry.at(step, magnified);
    const values = colouring.of(reading, step);
    const moved = local && points !== geometry.original;
    const spread = local ? 1 : Math.sqrt(variance(points) / variance(geometry.original));
    canvas.scene = {
      points, values, normals: geometry.normalsAt(step), regions: cloud.regions, reach: geometry.reach, axes: index.axes, chosen: state.region,
      moving: Boolean(player || dragging),
      colours: values.map((value) => colourAt(stops, (value - low) / (limit - low))),
      dot: cloud.dot * spread * (moved && geometry.short ? 0.7 : 1),
      floor: Math.min(...[...points, ...geometry.original].map((point) => point[2])) - cloud.dot,
      ghost: moved && geometry.original,
      trails: geometry.short,
    };
    regionAt[side] = drawCloud(canvas, camera, canvas.scene);
  });

  element("key-name").textContent = colouring.key;
  element("key-bar").style.background = `linear-gradient(to right, ${stops})`;
  const ends = colouring.signed ? [`≤ ${figure(low)}`, "0", `≥ ${figure(limit)}`] : ["0", `≥ ${figure(limit)}`];
  element("key-ends").replaceChildren(...ends.map((textContent) => Object.assign(document.createElement("span"), { textContent })));
}

function variance(points) {
  const mean = [0, 1, 2].map((k) => points.reduce((sum, point) => sum + point[k], 0) / points.length);
  return points.reduce((sum, point) => sum + length(point.map((value, k) => value - mean[k])) ** 2, 0);
}

function showMoves() {
  const { geometry } = open();
  const [text, magnify] = element("moves").children;
  const ghost = `Small grey dots are the original points${geometry.short ? ", and lines show how they moved" : ""}.`;
  element("moves").hidden = !index.transforms[state.transform]?.local && geometry.kept(currentStep());
  text.textContent = geometry.kept(currentStep()) ? ghost : "This pose's points were not kept, so its colours are on the original.";
  magnify.hidden = geometry.magnification === 1;
  magnify.lastElementChild.textContent = `Magnify the moves ${geometry.magnification} times (they average at most ${figure(100 * geometry.usualMove)}% of the radius)`;
  element("magnify").checked = Boolean(state.magnify);
}

// Under the slider: each network's confidence at every step, and the chosen region's attribution.
function showStrips() {
  const { geometry, readings } = open();
  const strips = sides.slice(0, comparing ? 2 : 1).flatMap((side, k) => {
    const reading = readings[k];
    if (!reading) return [];
    const whose = comparing ? `${index.networks[state[side]]}: ` : "";
    const kept = geometry.steps - 1 < geometry.count ? `, of which ${geometry.steps - 1} are shown` : "";
    const count = `${reading.wrongInAll} of ${geometry.count} poses${kept}`;
    const text = `${whose}probability of “${reading.classes[reading.label]}” for the original and then each pose, by ${index.transforms[state.transform].order}. Red marks another prediction (${count}).`;
    const own = [{ text: text.replace(/^probability/, "Probability"), values: reading.chances, range: [0, 1], wrong: reading.wrong }];
    if (reading.attributions[0][state.region] !== undefined) {
      const values = reading.attributions.map((all) => all[state.region]);
      const [low, high] = [Math.min(...values), Math.max(...values)];
      const text = `${whose}${whose ? "r" : "R"}egion ${state.region}, outlined in green, has an attribution of ${figure(values[currentStep()])} here, and from ${figure(low)} to ${figure(high)} over these poses.`;
      own.push({ text, values, range: [Math.min(low, 0), Math.max(high, 0)], wrong: [] });
    }
    return own;
  });
  element("strips").replaceChildren();
  for (const { text, values, range, wrong } of strips) {
    const canvas = document.createElement("canvas");
    element("strips").append(canvas, Object.assign(document.createElement("p"), { textContent: text, className: "note" }));
    drawStrip(canvas, values, range, wrong, currentStep());
  }
}

function show() {
  for (const id in menus) element(id).selectedIndex = state[id];
  Object.assign(element("pose"), { max: open().geometry.steps - 1, value: currentStep() });
  element("explanation").textContent = index.transforms[state.transform]?.explanation ?? "";
  element("play").textContent = player ? "Pause" : "Play";
  showMoves();
  showPanes();
  if (posed) showStrips();
  document.body.dataset.drawn = index.clouds[state.cloud];
}

let pendingAddress;
function remember() {
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value !== null))}`);
}

function change(changes, playing = false) {
  if (!playing) player = clearInterval(player);
  Object.assign(state, changes);
  show();
  clearTimeout(pendingAddress);
  if (!playing) pendingAddress = setTimeout(remember, "pose" in changes && changes.pose !== null ? 150 : 0); // browsers ration these
}

function stepBy(steps, playing) {
  change({ pose: (currentStep() + steps + opened.geometry.steps) % opened.geometry.steps }, playing);
}

function moveCamera(changes) {
  Object.assign(camera, changes);
  camera.elevation = Math.min(Math.max(camera.elevation, -90), 90);
  camera.zoom = Math.min(Math.max(camera.zoom, 0.5), 12);
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(showPanes);
}

function listenTo(side) {
  const canvas = element(`${side}-view`);
  let last, travelled;
  canvas.onpointerdown = (event) => {
    [last, travelled] = [event, 0];
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (last) {
      const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
      [last, travelled, dragging] = [event, travelled + Math.hypot(right, down), true];
      moveCamera({ azimuth: camera.azimuth - right / 2, elevation: camera.elevation + down / 2 });
    } else {
      const region = regionAt[side]?.(event.offsetX, event.offsetY);
      canvas.title = region === undefined ? "" : `region ${region}: ${figure(canvas.scene.values[region])}`;
    }
  };
  canvas.onpointerup = canvas.onpointercancel = () => {
    last = dragging = null;
    moveCamera({});
  };
  canvas.onclick = (event) => travelled < 5 && change({ region: regionAt[side]?.(event.offsetX, event.offsetY) ?? null });
  canvas.onkeydown = (event) => {
    const turn = { ArrowLeft: 10, ArrowRight: -10 }[event.key];
    if (turn) moveCamera({ azimuth: camera.azimuth + turn });
  };
  canvas.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // the plain wheel scrolls the page; a pinch on a touchpad has ctrlKey
    event.preventDefault();
    moveCamera({ zoom: camera.zoom * Math.exp(-Math.min(Math.max(event.deltaY, -25), 25) / 100) });
  };
}

const resets = { cloud: { pose: null, region: null }, transform: { pose: null } };
for (const [id, names] of Object.entries(menus)) {
  element(id).append(...names.map((name) => new Option(name)));
  element(id).onchange = () => change({ [id]: element(id).selectedIndex, ...resets[id] });
}
const buttons = {
  "zoom-in": () => moveCamera({ zoom: camera.zoom * 1.3 }),
  "zoom-out": () => moveCamera({ zoom: camera.zoom / 1.3 }),
  reset: () => moveCamera({ ...index.camera, zoom: 1 }),
  previous: () => stepBy(-1),
  next: () => stepBy(1),
  original: () => change({ pose: 0 }),
  worst: () => change({ pose: null }),
  magnify: () => change({ magnify: 1 - state.magnify }),
  play() {
    if (player) return change({});
    player = setInterval(() => stepBy(1, true), Math.min(Math.max(8000 / opened.geometry.steps, 150), 700));
    show();
  },
};
for (const [id, onclick] of Object.entries(buttons)) element(id).onclick = onclick;
element("pose").oninput = () => change({ pose: element("pose").valueAsNumber });
element("strips").onclick = ({ target, offsetX }) => {
  if (target.matches("canvas")) change({ pose: Math.floor((offsetX / target.clientWidth) * opened.geometry.steps) });
};
sides.forEach(listenTo);
element("left").hidden = element("right").hidden = !comparing;
element("right").parentElement.hidden = sides.length === 1;
document.querySelectorAll(".posed").forEach((part) => (part.hidden = !posed));

function followAddress() {
  clearTimeout(pendingAddress);
  player = clearInterval(player);
  state = stateInAddress();
  show();
}
addEventListener("hashchange", followAddress);
addEventListener("pageshow", ({ persisted }) => persisted && show());
addEventListener("resize", show);
document.querySelectorAll("a[href^='#cloud=']").forEach((link) => (link.onclick = () => setTimeout(() => element("look").scrollIntoView())));
followAddress();
