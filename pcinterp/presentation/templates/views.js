// Names reach the page only through textContent and Option, as Plotly would read them as markup.
const element = (id) => document.getElementById(id);
const clouds = JSON.parse(element("clouds").textContent);
const chosen = () => clouds[element("cloud").selectedIndex];
const largest = (values) => Math.max(1e-12, ...values.map(Math.abs));

const signedScale = (limit) => ({
  colorscale: [[0, "#2166ac"], [0.25, "#67a9cf"], [0.5, "#c4c4c4"], [0.75, "#ef8a62"], [1, "#b2182b"]],
  cmin: -limit,
  cmax: limit,
});
const rangeScale = (values) => ({ colorscale: "Viridis", cmin: 0, cmax: largest(values) });

function draw(id, xyz, [title, values, errors], scale, showscale) {
  const { regions } = chosen();
  const color = regions.map((region) => values[region] ?? 0);
  const text = regions.map((r) => `region ${r}: ${values[r] === null ? "undefined" : `${values[r]} ± ${errors[r]}`}`);
  const colorbar = { title: { text: title, side: "right" }, thickness: 14, len: 0.8 };
  const size = (id === "main" ? 4 : 3) * (1024 / regions.length) ** 0.3;
  const marker = { size, color, showscale, colorbar, ...scale };
  const [x, y, z] = xyz;
  const axis = () => ({ visible: false, range: [-1100, 1100] });
  const camera = { eye: { x: 0.7, y: -0.85, z: 0.5 } };
  const scene = { xaxis: axis(), yaxis: axis(), zaxis: axis(), aspectmode: "cube", camera };
  const layout = { scene, margin: { l: 0, r: 0, t: 0, b: 0 }, uirevision: "kept" };
  const trace = { type: "scatter3d", mode: "markers", x, y, z, marker, text, hoverinfo: "text" };
  return Plotly.react(id, [trace], layout, { displayModeBar: false, responsive: true, scrollZoom: false });
}

const views = {
  main(cloud) {
    const index = element("colouring").selectedIndex;
    const colouring = cloud.colourings[index];
    return draw("main", cloud.xyz, colouring, (index ? rangeScale : (v) => signedScale(largest(v)))(colouring[1]), true);
  },
  upright({ xyz, rotated, colourings: [attribution] }) {
    const scale = signedScale(largest([...attribution[1], ...rotated.shapley]));
    draw("upright", xyz, attribution, scale, false);
    return draw("rotated", rotated.xyz, ["attribution", rotated.shapley, rotated.stderr], scale, true);
  },
  lowered(cloud) {
    const name = element("descriptor").value;
    const colouring = cloud.colourings.find(([title]) => title === `${name} sensitivity`);
    const [raised, lowered] = cloud.deformed[name];
    draw("lowered", lowered, colouring, rangeScale(colouring[1]), false);
    return draw("raised", raised, colouring, rangeScale(colouring[1]), true);
  },
};

// A 3D scene is slow to start, so each waits until it is scrolled into sight.
const started = new Set(["main"]);
async function refresh(ids = started) {
  const cloud = chosen();
  if (cloud.rotated) {
    element("upright-caption").textContent = `Original: ${cloud.prediction}`;
    element("rotated-caption").textContent = cloud.rotated.prediction;
  }
  await Promise.all([...ids].map((id) => views[id](cloud)));
  document.body.dataset.drawn = cloud.name;
}

const options = {
  cloud: clouds.map((cloud) => cloud.name),
  colouring: clouds[0].colourings.map(([title]) => title),
  descriptor: Object.keys(clouds[0].deformed),
};
for (const [id, names] of Object.entries(options)) {
  element(id)?.append(...names.map((name) => new Option(name)));
  element(id)?.addEventListener("change", () => refresh());
}

refresh().then(() => {
  const observer = new IntersectionObserver((entries) => {
    const ids = entries.filter((entry) => entry.isIntersecting && !started.has(entry.target.id)).map((entry) => entry.target.id);
    ids.forEach((id) => started.add(id));
    refresh(ids);
  });
  ["upright", "lowered"].map(element).filter(Boolean).forEach((view) => observer.observe(view));
});
