// Unpacks what presentation/views.py wrote. Step 0 is the original, and step k is the transform's k-th pose.
function unpack({ kind, step, data }) {
  const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
  const Numbers = { int8: Int8Array, int16: Int16Array, int32: Int32Array }[kind];
  return Array.from(new Numbers(bytes.buffer), (count) => count * step);
}

const rows = (flat, width) => Array.from({ length: flat.length / width }, (_, i) => flat.slice(i * width, (i + 1) * width));
const length = ([x, y, z]) => Math.sqrt(x * x + y * y + z * z);
const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

// Where the points are at each step.
function openGeometry(cloud, transform) {
  const original = rows(unpack(cloud.points), 3);
  const normals = rows(unpack(cloud.normals), 3);
  const poses = cloud.poses[transform] ?? { moves: [], parameters: [], count: 0 };
  const matrices = poses.matrices && rows(unpack(poses.matrices), 12);
  const moves = poses.moves?.map((packed) => packed && rows(unpack(packed), 3));
  const steps = 1 + (matrices ?? moves).length;

  function at(step, magnified = 1) {
    const [m, move] = [matrices?.[step - 1], moves?.[step - 1]];
    if (m) return original.map(([x, y, z]) => [0, 1, 2].map((k) => x * m[k] + y * m[3 + k] + z * m[6 + k] + m[9 + k]));
    return move ? original.map((point, i) => point.map((value, k) => value + magnified * move[i][k])) : original;
  }

  // They only serve the lighting, so they turn with the cloud and otherwise stay as they are.
  function normalsAt(step) {
    const m = matrices?.[step - 1];
    const turned = ([x, y, z]) => [0, 1, 2].map((k) => x * m[k] + y * m[3 + k] + z * m[6 + k]);
    const sized = (vector, size) => vector.map((value) => (value * size) / (length(vector) || 1));
    return m ? normals.map((normal) => sized(turned(normal), length(normal))) : normals;
  }

  // The frame holds every pose, so that a shift or a change of size can be seen.
  const every = Array.from({ length: steps }, (_, step) => step);
  const reach = largest(every.map((step) => largest(at(step).map(length))));
  const distances = (moves ?? []).filter(Boolean).map((move) => move.map(length));
  const usualMove = largest(distances.map((own) => own.reduce((sum, value) => sum + value) / own.length));
  const short = usualMove > 0 && largest(distances.map(largest)) < 0.3;
  return {
    original, at, normalsAt, steps, reach, usualMove, short,
    count: poses.count,
    parameters: poses.parameters.map(unpack),
    kept: (step) => step === 0 || Boolean(matrices ?? moves[step - 1]),
    magnification: short ? Math.min(Math.max(Math.round(0.07 / usualMove), 1), 20) : 1,
  };
}

// What one network makes of each step.
function openReading(reading, transform) {
  const original = unpack(reading.attribution);
  const posed = reading.transforms[transform];
  const changes = [original.map(() => 0), ...(posed ? rows(unpack(posed.changes), original.length) : [])];
  const predicted = [...reading.predicted, ...(posed?.predicted ?? [])];
  return {
    ...reading, changes, predicted,
    attributions: changes.map((change) => change.map((value, region) => original[region] + value)),
    sensitivity: posed && unpack(posed.sensitivity),
    chances: [...unpack(reading.chance), ...(posed ? unpack(posed.chance) : [])],
    wrong: predicted.map((label) => label !== reading.label),
    wrongInAll: posed?.wrong,
    worst: posed ? 1 + posed.worst : 0,
  };
}
