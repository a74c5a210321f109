import { getMemoryRatio } from "./goals.ts";
import type { OperationResult } from "./lifecycle.ts";
import { formatNumber } from "./report.ts";
import { getDefaultResults, type Result } from "./results.ts";

type Operations = Record<string, OperationResult>;

const CHARTED_WORKLOADS = [
  "one-app",
  "many-apps",
  "custom-resources",
  "bundle",
  "large-chart",
  "large-release",
  "releases",
];

/** Returns a function that computes how many times faster Evenkeel runs the operation `title` than the Go provider. */
const createSpeedupGetter = (title: string) => (operations: Operations) =>
  (operations[title]?.go.seconds ?? Number.NaN) / (operations[title]?.evenkeel.seconds ?? Number.NaN);

const PANELS: [title: string, getRatio: (operations: Operations) => number][] = [
  ["First up", createSpeedupGetter("First up")],
  ["Unchanged preview", createSpeedupGetter("Unchanged preview")],
  ["Refresh", createSpeedupGetter("Refresh")],
  ["Destroy", createSpeedupGetter("Destroy")],
  ["Memory, with Helm", (operations) => getMemoryRatio(Object.values(operations), { includesSubprocesses: true })],
];

// The chart has an opaque background, because the page that embeds it may be light or dark.
const COLORS = { background: "#f6f8fa", line: "#8c959f", text: "#1f2328", better: "#0969da", worse: "#bc4c00" };
const MARGIN_PX = 16;
const CHARACTER_WIDTH_PX = 7.5;
const PANEL_WIDTH_PX = 132;
const VALUE_WIDTH_PX = 52;
const HEADER_HEIGHT_PX = 84;
const ROW_HEIGHT_PX = 26;

function renderText(x: number, y: number, content: string, attributes = ""): string {
  const escaped = content.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  return `<text x="${formatNumber(x, 1)}" y="${y}"${attributes && ` ${attributes}`}>${escaped}</text>`;
}

/** Returns an SVG bar chart of the ratios in `results`, or `undefined` if there are none. All bars share one scale. */
export function renderRatioChart(results: Result[]): string | undefined {
  const rows = CHARTED_WORKLOADS.flatMap((name) => getDefaultResults(results, name))
    .map(({ title, operations = {} }) => ({ title, ratios: PANELS.map(([, getRatio]) => getRatio(operations)) }))
    .filter(({ ratios }) => ratios.some(Number.isFinite));
  if (rows.length === 0) return undefined;
  const unitWidth =
    (PANEL_WIDTH_PX - VALUE_WIDTH_PX) / Math.max(2, ...rows.flatMap(({ ratios }) => ratios.filter(Number.isFinite)));
  const labelWidth = Math.ceil(Math.max(...rows.map(({ title }) => title.length)) * CHARACTER_WIDTH_PX);
  const getPanelX = (panelIndex: number): number => MARGIN_PX + labelWidth + panelIndex * PANEL_WIDTH_PX;
  const [width, bottom] = [getPanelX(PANELS.length) + MARGIN_PX, HEADER_HEIGHT_PX + rows.length * ROW_HEIGHT_PX];

  const bars = rows.flatMap(({ title, ratios }, rowIndex) => {
    const y = HEADER_HEIGHT_PX + rowIndex * ROW_HEIGHT_PX;
    const renderBar = (ratio: number, panelIndex: number): string[] => {
      if (!Number.isFinite(ratio)) return [];
      const fill = ratio < 1 ? COLORS.worse : COLORS.better;
      return [
        `<rect x="${getPanelX(panelIndex)}" y="${y + 5}" width="${formatNumber(ratio * unitWidth, 1)}" height="16" fill="${fill}"/>`,
        renderText(getPanelX(panelIndex) + Math.max(ratio, 1) * unitWidth + 5, y + 18, `${formatNumber(ratio, 1)}×`),
      ];
    };
    return [renderText(MARGIN_PX, y + 18, title), ...ratios.flatMap(renderBar)];
  });
  const headings = PANELS.flatMap(([title], panelIndex) => [
    renderText(getPanelX(panelIndex), HEADER_HEIGHT_PX - 8, title, 'font-size="12"'),
    `<path d="M${formatNumber(getPanelX(panelIndex) + unitWidth, 1)} ${HEADER_HEIGHT_PX}V${bottom}" stroke="${COLORS.line}"/>`,
  ]);
  const title = "Evenkeel against the Go provider: times as fast, and times less memory";
  return `${[
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${bottom + MARGIN_PX}" viewBox="0 0 ${width} ${bottom + MARGIN_PX}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="${COLORS.text}">`,
    `<title>${title}</title>`,
    `<rect width="${width}" height="${bottom + MARGIN_PX}" rx="8" fill="${COLORS.background}"/>`,
    renderText(MARGIN_PX, 28, title, 'font-size="15" font-weight="bold"'),
    renderText(
      MARGIN_PX,
      47,
      "Whole pulumi commands. Longer is better; the line marks the Go provider.",
      'font-size="12"',
    ),
    ...headings,
    ...bars,
    "</svg>",
  ].join("\n")}\n`;
}
