/** Growth with the fleet, as SVG. Both axes are logarithmic, so linear growth runs parallel to the dashed line. */
import type { StartMeasurements } from '../scenarios/start.ts';
import { formatNumber } from './markdown.ts';

export interface PlotSeries {
  readonly name: string;
  readonly start: Readonly<Record<number, StartMeasurements>>;
}

type Point = readonly [size: number, value: number];

const PANELS = [
  ['Seconds until every task is in Manager', 'tasksSeconds'],
  ['Seconds until every status is written', 'statusSeconds'],
  ['CPU seconds', 'cpuSeconds'],
  ['Peak memory, MiB', 'peakMiB'],
] as const;
/** Distinguishable with any common colour vision deficiency. */
const COLOURS = ['#0072b2', '#d55e00'];
const GREY = '#767676';
const PANEL = { width: 400, height: 270, left: 70, right: 360, top: 45, bottom: 225 };
const LEGEND_HEIGHT = 30;

const renderText = (x: number, y: number, content: string, fill = '#222', anchor = 'middle'): string =>
  `<text x="${x}" y="${y}" fill="${fill}" stroke="#fff" stroke-width="3" paint-order="stroke" text-anchor="${anchor}">${content}</text>`;

function createLogScale(low: number, high: number, from: number, to: number): (value: number) => number {
  const span = Math.log(high / low);
  return (value) => Math.round(from + (to - from) * (span ? Math.log(value / low) / span : 0.5));
}

function renderPanel(title: string, lines: readonly (readonly Point[])[]): string[] {
  const { left, right, top, bottom } = PANEL;
  const sizes = [...new Set(lines.flat().map(([size]) => size))];
  const values = lines.flat().map(([, value]) => Math.log10(value));
  const [low, high] = [Math.floor(Math.min(...values)), Math.floor(Math.max(...values)) + 1];
  const [smallest, largest] = [Math.min(...sizes), Math.max(...sizes)];
  const x = createLogScale(smallest, largest, left, right);
  const y = createLogScale(10 ** low, 10 ** high, bottom, top);
  const renderPolyline = (points: readonly Point[], style: string): string =>
    `<polyline fill="none" ${style} points="${points.map(([size, value]) => `${x(size)},${y(value)}`).join(' ')}"/>`;
  const rise = Math.min(largest / smallest, 10 ** (high - low));

  return [
    `<g font-weight="bold">${renderText((left + right) / 2, top - 20, title)}</g>`,
    ...Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step)).flatMap((value) => [
      `<path stroke="#ddd" d="M${left} ${y(value)}H${right}"/>`,
      renderText(left - 22, y(value) + 4, formatNumber(value), GREY, 'end'),
    ]),
    ...sizes.map((size) => renderText(x(size), bottom + 18, formatNumber(size), GREY)),
    renderText((left + right) / 2, bottom + 35, 'clusters', GREY),
    renderPolyline(
      [
        [largest / rise, 10 ** low],
        [largest, 10 ** low * rise],
      ],
      `stroke="${GREY}" stroke-dasharray="4"`,
    ),
    ...lines.flatMap((points, index) => {
      const colour = COLOURS[index];
      const getLabelOffset = (size: number, value: number): number => {
        const isLower = lines.flat().some(([other, above]) => other === size && above > value);
        // Near the x axis, a label below its point would overlap the axis labels.
        return isLower && y(value) + 17 <= bottom + 6 ? 17 : -8;
      };
      return [
        renderPolyline(points, `stroke="${colour}" stroke-width="2"`),
        ...points.flatMap(([size, value]) => [
          `<circle cx="${x(size)}" cy="${y(value)}" r="3" fill="${colour}"/>`,
          renderText(x(size), y(value) + getLabelOffset(size, value), formatNumber(value), colour),
        ]),
      ];
    }),
  ];
}

export function renderGrowthPlot(series: readonly PlotSeries[]): string {
  const [width, height] = [2 * PANEL.width, 2 * PANEL.height + LEGEND_HEIGHT];
  const panels = PANELS.flatMap(([title, key], index) => [
    `<g transform="translate(${(index % 2) * PANEL.width} ${Math.floor(index / 2) * PANEL.height})">`,
    ...renderPanel(
      title,
      series.map(({ start }) =>
        Object.entries(start).map(([size, measurement]): Point => [Number(size), measurement[key]]),
      ),
    ),
    '</g>',
  ]);
  const legend = [
    ...series.map(({ name }, index) => [`● ${name}`, COLOURS[index]] as const),
    ['- - the slope of linear growth', GREY] as const,
  ];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="12">`,
    '<title>Time, CPU and memory by number of clusters</title>',
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    ...panels,
    ...legend.map(([name, colour], index) =>
      renderText(PANEL.left + 200 * index, height - 12, name, colour, 'start'),
    ),
    '</svg>\n',
  ].join('\n');
}
