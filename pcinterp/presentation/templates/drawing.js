// Draws on canvases: clouds as lit, depth-sorted discs that lie in their surface, and strips of bars. Backgrounds stay clear, and the greys suit any
// scheme, so that what is on the screen also prints.
const GREY = "#8793a0";
const RED = "#e0443a";

function colourAt(stops, share) {
  const place = Math.min(Math.max(share, 0), 1) * (stops.length - 1);
  const low = Math.min(Math.floor(place), stops.length - 2);
  const channel = (stop, k) => parseInt(stop.slice(1 + 2 * k, 3 + 2 * k), 16);
  return [0, 1, 2].map((k) => channel(stops[low], k) * (low + 1 - place) + channel(stops[low + 1], k) * (place - low));
}

// Clears the canvas, and gives a context that counts in CSS pixels.
function blank(canvas) {
  const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, Math.max(devicePixelRatio, 1.5)];
  const size = { width: Math.round(width * ratio), height: Math.round(height * ratio) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  const context = canvas.getContext("2d");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, width, height);
  return [context, width, height];
}

// Gives a function from a point to its place on the screen (right, down) and its nearness.
function projection({ azimuth, elevation }, scale, left, top) {
  const [turn, tilt] = [azimuth, elevation].map((degrees) => (degrees * Math.PI) / 180);
  const [sinTurn, cosTurn, sinTilt, cosTilt] = [Math.sin(turn), Math.cos(turn), Math.sin(tilt), Math.cos(tilt)];
  return ([x, y, z]) => {
    const forward = x * sinTurn - y * cosTurn;
    return [left + scale * (x * cosTurn + y * sinTurn), top - scale * (z * cosTilt - forward * sinTilt), forward * cosTilt + z * sinTilt];
  };
}

function disc(context, x, y, radius, squash = 1, angle = 0) {
  context.ellipse(x, y, radius, radius * squash, angle, 0, 2 * Math.PI);
}

function drawAxes(context, camera, names, height) {
  const project = projection(camera, 16, 28, height - 24);
  Object.assign(context, { strokeStyle: GREY, fillStyle: GREY, lineWidth: 1, font: "12px system-ui", textAlign: "center" });
  names.forEach((name, axis) => {
    const along = (length) => project([0, 1, 2].map((k) => (k === axis) * length));
    context.beginPath();
    context.moveTo(...along(0));
    context.lineTo(...along(1));
    context.stroke();
    context.fillText(name, along(1.4)[0], along(1.4)[1] + 4);
  });
}

// scene: points, normals, regions, colours (by region), dot (a radius), reach, floor, axes; and perhaps the chosen region, and the
// original points as a ghost with trails from them. Gives a function that finds the region under a place on the canvas.
function drawCloud(canvas, camera, scene) {
  const [context, width, height] = blank(canvas);
  const scale = (camera.zoom * Math.min(width, height)) / (2.04 * scene.reach);
  const project = projection(camera, scale, width / 2, height * 0.48);
  const turned = projection(camera, 1, 0, 0);
  const places = scene.points.map(project);
  const radius = Math.max(1.1, (scene.dot * scale) / Math.sqrt(camera.zoom));

  context.fillStyle = `${GREY}16`;
  for (const [x, y] of scene.points.filter((_, i) => i % 2)) {
    const [right, down] = project([x, y, scene.floor]);
    context.beginPath();
    disc(context, right, down, 2 * radius, Math.abs(Math.sin((camera.elevation * Math.PI) / 180)));
    context.fill();
  }

  const order = places.map((_, i) => i).sort((a, b) => places[a][2] - places[b][2]);
  const [far, near] = [places[order[0]][2], places[order.at(-1)][2]];
  for (const i of order) {
    const [right, down, depth] = places[i];
    const [across, below, facing] = turned(scene.normals[i]);
    const flatness = Math.hypot(across, below, facing);
    const lamp = Math.sign(facing) * (-0.4 * across - 0.75 * below + 0.53 * facing) + 0.6 * (1 - flatness);
    const light = 0.66 + 0.26 * Math.max(lamp, -0.2) + (0.13 * (depth - far)) / (near - far || 1);
    const squash = 1 - 0.65 * (flatness - Math.abs(facing));
    const shade = (share) => `rgb(${scene.colours[scene.regions[i]].map((channel) => Math.round(channel * light * share))})`;
    if (scene.ghost) {
      const from = project(scene.ghost[i]);
      context.beginPath();
      disc(context, from[0], from[1], Math.max(0.6, 0.22 * radius));
      if (scene.trails) {
        context.moveTo(...from);
        context.lineTo(right, down);
      }
      Object.assign(context, { strokeStyle: GREY, lineWidth: 0.8 });
      context.stroke();
    }
    const chosen = scene.regions[i] === scene.chosen;
    Object.assign(context, { fillStyle: shade(1), strokeStyle: chosen ? "#00b368" : shade(0.72), lineWidth: chosen ? 1.6 : 0.5 });
    context.beginPath();
    disc(context, right, down, radius, squash, Math.atan2(across, -below));
    context.fill();
    if (chosen || !scene.moving) context.stroke(); // outlines are most of the time that a frame takes
  }
  drawAxes(context, camera, scene.axes, height);
  return (x, y) => scene.regions[order.findLast((i) => Math.hypot(places[i][0] - x, places[i][1] - y) < radius + 3)];
}

// A bar for each pose, from zero to its value, with the current pose outlined.
function drawStrip(canvas, values, [low, high], wrong, current) {
  const [context, width, height] = blank(canvas);
  const step = width / values.length;
  const down = (value) => 2 + ((height - 4) * (high - value)) / (high - low || 1);
  values.forEach((value, i) => {
    if (wrong[i]) {
      context.fillStyle = `${RED}30`;
      context.fillRect(i * step, 0, step, height);
    }
    context.fillStyle = wrong[i] ? RED : GREY;
    context.fillRect(i * step, Math.min(down(0), down(value)), step - (step > 4), Math.max(1, Math.abs(down(value) - down(0))));
  });
  Object.assign(context, { strokeStyle: "#2a8fdc", lineWidth: 2 });
  context.strokeRect(Math.max(1, current * step - 1), 1, step + 1, height - 2);
}
