import * as reasons from '../../src/api/event-reasons.ts';
import { formatCode, formatTable } from './markdown.ts';

const GROUPS: Readonly<Record<string, Readonly<Record<string, reasons.ReasonDetails>>>> = {
  runs: reasons.RUN_REASONS,
  restores: reasons.RESTORE_OUTCOMES,
  drills: reasons.DRILL_REASONS,
  holds: reasons.BLOCKED_REASONS,
  writes: reasons.ACTION_REASONS,
  notices: { ...reasons.DIAGNOSTIC_REASONS, ...reasons.OTHER_REASONS },
};

export function renderEventTable(group: string): string {
  return formatTable(
    ['Reason', 'Type', 'Meaning', 'What to do'],
    Object.entries(GROUPS[group] ?? {}).map(([name, { type, meaning, remedy }]) => [
      formatCode(name),
      type,
      meaning,
      remedy,
    ]),
  );
}
