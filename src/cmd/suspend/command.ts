import { MINUTE } from '../../util/time.ts';
import type { Command, OptionGroup } from '../command.ts';
import { createDurationType, type Flags } from '../flag.ts';
import { clientOptionGroups, clustersArgument, suspensionFlags } from '../options/client.ts';
import { timeType } from '../options/value-types.ts';

export const suspendFlags = {
  for: { type: createDurationType(MINUTE), help: 'How long from now the suspension lasts, such as 2h.' },
  until: { type: timeType, help: 'When it ends, such as "2026-03-05 06:00" (UTC).' },
  ...suspensionFlags,
} as const satisfies Flags;

const endTimeOptionGroup: OptionGroup<Pick<typeof suspendFlags, 'for' | 'until'>> = {
  flags: { for: suspendFlags.for, until: suspendFlags.until },
  validate: (flags) =>
    (flags.for === undefined) === (flags.until === undefined)
      ? ['say when the suspension ends, with either --for or --until, such as --for 2h']
      : [],
};

export const suspendCommand: Command<typeof suspendFlags> = {
  name: 'suspend',
  summary: "Stop clusters' runs, and start none for a time",
  examples: [
    ['suspend -n db prod --for 2h', 'Pause one cluster for an upgrade'],
    ['suspend -A -l tier=gold --until "2026-03-05 06:00"', 'Pause many'],
  ],
  flags: suspendFlags,
  optionGroups: [...clientOptionGroups, endTimeOptionGroup],
  positional: clustersArgument,
  load: () => import('./run.ts'),
};
