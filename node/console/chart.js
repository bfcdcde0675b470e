import { colour, element, shape, swatch } from "./parts.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [380, 130, 54, 8, 110];
const LEAST_SECONDS = 60;

function roundUp(number) {
  const magnitude = 10 ** Math.floor(Math.log10(number));
  return [1, 2, 4, 6, 8, 10].find((step) => step * magnitude >= number) * magnitude;
}

// `lines` gives the label of each field to draw. A sample without a value leaves a gap.
export function chart(samples, lines, format) {
  const fields = Object.keys(lines);
  const last = samples.at(-1) ?? { at: 0 };
  const seconds = Math.max(LEAST_SECONDS, last.at - (samples[0]?.at ?? 0));
  const most = roundUp(Math.max(10, ...fields.flatMap((field) => samples.map((sample) => sample[field]))));
  const x = (at) => WIDTH - 2 - ((last.at - at) / seconds) * (WIDTH - 2 - LEFT);
  const y = (value) => BOTTOM - (value / most) * (BOTTOM - TOP);

  const rules = [0, most / 2, most].flatMap((value) => [
    shape("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    shape("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const times = [
    shape("text", { x: LEFT, y: HEIGHT - 4 }, `${Math.round(seconds / 60)} min ago`),
    shape("text", { x: WIDTH, y: HEIGHT - 4, "text-anchor": "end" }, "now"),
  ];
  const paths = fields.map((field, index) => {
    const step = (sample, at) =>
      sample[field] === null
        ? ""
        : `${samples[at - 1]?.[field] == null ? "M" : "L"}${x(sample.at)} ${y(sample[field])}h0`;
    return shape("path", { d: samples.map(step).join(""), stroke: colour(index) });
  });
  const legend = fields.map((field, index) => {
    const now = element("b", {}, last[field] == null ? "–" : format(last[field]));
    return element("span", {}, swatch(colour(index)), `${lines[field]} `, now);
  });
  const picture = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" }, ...rules, ...times, ...paths);
  return [picture, element("div", { className: "legend" }, ...legend)];
}
