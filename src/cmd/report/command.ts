import { parseTimeInput, type TimeInput } from '../../api/time-input.ts';
import { parseDurationInput } from '../../api/values.ts';
import { ok } from '../../util/result.ts';
import { MINUTE } from '../../util/time.ts';
import type { Command } from '../command.ts';
import { booleanType, createChoiceType, createDurationType, type Flags, type FlagType } from '../flag.ts';
import { clientFlags, clientOptionGroups, headerFlags } from '../options/client.ts';

/** A report covers only the past, so a bare duration means that long ago. */
const pastTimeType: FlagType<TimeInput> = {
  name: 'time',
  parse(text) {
    const parsedDuration = parseDurationInput(text);
    return parsedDuration.ok ? ok({ kind: 'relative', offset: -parsedDuration.value }) : parseTimeInput(text);
  },
};

export const reportFlags = {
  since: {
    type: pastTimeType,
    default: '30d',
    help: 'Start of the period: how long ago, or a time such as 2026-03-01 (UTC).',
  },
  until: { type: pastTimeType, help: 'End of the period, if not now.' },
  rpo: {
    type: createDurationType(MINUTE),
    default: '24h',
    help: 'Recovery point objective: the longest that a cluster may go without a good snapshot.',
  },
  strict: {
    type: booleanType,
    default: 'false',
    help: 'Exit 2 for any unknown time, even before a cluster existed.',
  },
  output: {
    type: createChoiceType('table', 'json', 'csv', 'html'),
    default: 'table',
    alias: 'o',
    help: 'Output format.',
  },
  ...headerFlags,
  ...clientFlags,
} as const satisfies Flags;

export const reportCommand: Command<typeof reportFlags> = {
  name: 'report',
  summary: 'Show whether recovery points, repair deadlines and drills were met',
  examples: [
    ['report --since 30d --rpo 24h', 'Exit 2 if a cluster missed anything in the last 30 days'],
    ['report --since 2026-03-01 --until 2026-04-01 -o html', 'Make a page about March for an auditor'],
  ],
  flags: reportFlags,
  optionGroups: clientOptionGroups,
  load: () => import('./run.ts'),
};
