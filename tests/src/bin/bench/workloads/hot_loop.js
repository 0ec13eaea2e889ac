// A loop that the optimising compiler takes over.

/** @param {number} state @param {number} value @returns {number} */
function mix(state, value) {
  return (Math.imul(state ^ value, 16777619) + (state >>> 7)) | 0;
}

const table = new Int32Array(4096);
const rounds = 250_000_000 * Number(process.argv[2]);
let state = 1;
for (let round = 0; round < rounds; round++) {
  state = mix(state, table[round & 4095]);
  table[round & 4095] = state;
}
console.log(state);
