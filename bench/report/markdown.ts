import type { BenchmarkRow } from './rows.ts';

export const formatNumber = (value: number): string =>
  value.toLocaleString(
    'en',
    Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
  );

function formatCells(
  { figure, unit, ours, original, unlimited, target, met }: BenchmarkRow,
  hasBaseline: boolean,
): string[] {
  const formatAmount = (value: number): string => `${formatNumber(value)} ${unit}`.trim();
  const comparison = [original, unlimited].flatMap((value) =>
    value === undefined ? ['', ''] : [formatAmount(value), formatNumber(value / ours)],
  );
  return [
    figure,
    formatAmount(ours),
    ...(hasBaseline ? comparison : []),
    target ? `≤ ${formatAmount(target.atMost)}${target.basis ? ` (${target.basis})` : ''}` : '',
    target ? (met ? 'met' : '**missed**') : '',
  ];
}

export function formatMarkdownTable(rows: readonly BenchmarkRow[]): string {
  const hasBaseline = rows.some(({ original }) => original !== undefined);
  const header = [
    'Figure',
    'Ours',
    ...(hasBaseline ? ['Original', 'Original ÷ ours', 'Original without its rate limit', 'That ÷ ours'] : []),
    'Target',
    'Result',
  ];
  const lines = [header, header.map(() => '---'), ...rows.map((row) => formatCells(row, hasBaseline))];
  return lines.map((cells) => `| ${cells.join(' | ')} |\n`).join('');
}
